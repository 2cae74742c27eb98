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
  std::vector<size_t> labels{};
  std::vector<size_t> inputs{};
  std::vector<size_t> one_hot{};  ///< Those of the inputs that the options name as categories.
  bool has_index = false;         ///< Whether the first column only numbers the rows, as pandas writes it.
  std::vector<std::string> notes{};

  /// "column 3 ('width')".
  std::string column_name(size_t column) const;
};

void check_table_options(const DataOptions& options);
std::string guessed_encoding_note(const std::string& encoding);
/// What the options ask for in a table with this header. None if that is left to be inferred.
std::vector<std::string> wanted_label_columns(const DataOptions& options, const std::vector<std::string>& header);
/// `wanted` is a name, in any case if none matches exactly, or a place.
size_t find_csv_column(const CsvLayout& layout, const std::string& wanted, std::vector<std::string>& notes);

/// What cannot be told with certainty is an error that says how to settle it.
CsvLayout find_csv_layout(const std::string& path, const DataOptions& options);

}  // namespace tarn
