// The first records of a table, split by the delimiter that suits them. Its layout is inferred from these.
#pragma once

#include <tarn/dataset.hpp>

#include "framework/data/tables/csv_records.hpp"

namespace tarn {

struct CsvPreview {
  char delimiter = ',';
  std::vector<CsvRecord> records{};  ///< None has only empty cells.
  size_t width = 0;                  ///< The one that most of the records with a value fit.
};

/// Whether a cell is a number, True or False.
bool has_value(const CsvRecord& record);

/// Fails unless some record has a value.
CsvPreview preview_csv(const std::string& path, const std::string& encoding, const DataOptions& options);

}  // namespace tarn
