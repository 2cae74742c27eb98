// Splits a CSV file into cells, whatever its encoding and line endings.
#pragma once

#include <optional>
#include <vector>

#include "framework/data/files.hpp"
#include "layers/config/encoding.hpp"

namespace tarn {

struct CsvRecord {
  /// Unquoted, without blanks around them, and without the empty ones at the end.
  std::vector<std::string> cells;
  int64_t line = 0;  ///< Where it starts, from 1.
};

class CsvReader {
 public:
  CsvReader(const std::string& path, char delimiter);

  /// Skips records with nothing in them. Gives false at the end.
  bool next(CsvRecord& record);

 private:
  static constexpr int end_of_file = -1;

  int peek() { return place_ < text_.size() || refill() ? static_cast<unsigned char>(text_[place_]) : end_of_file; }
  bool refill();
  void read_cell(std::string& cell);
  void read_quoted(std::string& cell);

  InputFile file_;
  char delimiter_;
  std::optional<bool> is_big_endian_;  ///< Set for UTF-16.
  bool has_started_ = false;
  std::string text_;
  size_t place_ = 0;
  int64_t line_ = 1;
};

/// A number as people write it: with a decimal point or comma, and perhaps with its thousands grouped.
struct WrittenNumber {
  double value = 0;
  char decimal_mark = 0;  ///< '.', ',' or none.
  /// Whether the mark might group thousands, as in "1,234".
  bool is_ambiguous = false;
};
std::optional<WrittenNumber> parse_number(std::string_view text);

}  // namespace tarn
