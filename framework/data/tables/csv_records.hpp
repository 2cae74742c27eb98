// Splits a table's text into records and cells, whatever its line endings.
#pragma once

#include <vector>

#include "backends/support/files/text_file.hpp"

namespace tarn {

struct CsvRecord {
  /// Unquoted, and without blanks around them.
  std::vector<std::string> cells;
  size_t filled = 0;      ///< The number of cells up to the last one that is not empty.
  int64_t line = 0;       ///< Where it starts, from 1.
  int64_t last_line = 0;  ///< A later one if a quoted cell holds a line break.

  /// Empty cells at the end may be the table's, or may come from stray delimiters.
  bool fits(size_t width) const { return filled <= width && width <= cells.size(); }
};

class CsvReader {
 public:
  /// A space as the delimiter stands for any run of spaces and tabs.
  CsvReader(const std::string& path, const std::string& encoding, char delimiter);

  /// Skips lines with nothing but spaces. Gives false at the end.
  bool next(CsvRecord& record);

 private:
  static constexpr int end_of_file = -1;

  int peek() {
    return position_ < text_.size() || refill() ? static_cast<unsigned char>(text_[position_]) : end_of_file;
  }
  bool refill();
  bool is_at_line_end();
  bool is_at_cell_end();
  void skip_spaces();
  void skip_line_end();
  /// Gives false at the end of the line.
  bool skip_delimiter();
  void read_cell(std::string& cell);
  void read_quoted(std::string& cell);

  TextFile file_;
  std::string encoding_;
  char delimiter_;
  std::string text_;
  bool is_text_ = true;  ///< False if what follows `text_` cannot be decoded.
  size_t position_ = 0;
  int64_t line_ = 1;
};

}  // namespace tarn
