#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// What the first lines of a table show.
struct CsvLayout {
  std::string encoding{};
  char delimiter = ',';
  int64_t first_line = 1;  ///< That of the first sample.
  size_t width = 0;
  /// The cells that a row may fill: more than `width` if empty columns at the end are known to be unused.
  size_t most_filled = 0;
  std::vector<std::string> header{};  ///< Empty if there is none.
  std::string header_text{};          ///< "no header", or its line and first names.
  std::optional<size_t> label{};
  std::vector<size_t> inputs{};
  bool has_index = false;  ///< Whether the first column only numbers the rows, as pandas writes it.
  std::vector<std::string> notes{};

  /// "column 3 ('width')".
  std::string column_name(size_t column) const;
};

/// What cannot be told with certainty is an error that says how to settle it.
CsvLayout find_csv_layout(const std::string& path, const DataOptions& options);

}  // namespace tarn
