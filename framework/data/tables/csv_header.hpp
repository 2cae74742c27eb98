// Where a table's samples start, and what stands above them. docs/data.md states the rule.
#pragma once

#include "framework/data/tables/csv_preview.hpp"

namespace tarn {

struct CsvTop {
  std::optional<CsvRecord> header{};
  size_t first_sample = 0;  ///< Its place among the preview's records.
  /// One for each line that is neither the header nor a sample.
  std::vector<std::string> notes{};
};

CsvTop find_csv_top(const CsvPreview& preview, const DataOptions& options);

/// The first few cells, for a message.
std::string first_cells(const CsvRecord& record);

/// A column's name without the "# " that numpy.savetxt puts before a header.
std::string uncommented(const std::string& name);

}  // namespace tarn
