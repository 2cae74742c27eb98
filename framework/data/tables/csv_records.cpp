#include "framework/data/tables/csv_records.hpp"

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_cells.hpp"

namespace tarn {
namespace {

constexpr size_t longest_cell = 1 << 20;
/// Old programs end a file with it.
constexpr std::string_view control_z = "\x1A";

void trim(std::string& cell) {
  const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!cell.empty() && (is_blank(cell.back()) || cell.ends_with(no_break_space))) {
    cell.resize(cell.size() - (is_blank(cell.back()) ? 1 : no_break_space.size()));
  }
  size_t start = 0;
  while (start < cell.size() &&
         (is_blank(cell[start]) || std::string_view(cell).substr(start).starts_with(no_break_space))) {
    start += is_blank(cell[start]) ? 1 : no_break_space.size();
  }
  if (start > 0) cell.erase(0, start);
}

}  // namespace

CsvReader::CsvReader(const std::string& path, const std::string& encoding, char delimiter)
    : file_(path, encoding), encoding_(encoding), delimiter_(delimiter) {}

bool CsvReader::refill() {
  position_ = 0;
  text_.clear();
  if (is_text_) is_text_ = file_.read(text_);
  if (const size_t zero = text_.find('\0'); zero != std::string::npos) {
    text_.resize(zero);
    is_text_ = false;
  }
  if (text_.empty() && !is_text_) {
    fail("line {} has a zero byte or other bytes that are not {} text; --encoding (in C++, encoding) names another",
         line_, encoding_);
  }
  return !text_.empty();
}

bool CsvReader::is_at_line_end() {
  const int letter = peek();
  return letter == '\n' || letter == '\r' || letter == end_of_file;
}

bool CsvReader::is_at_cell_end() {
  const int letter = peek();
  return letter == delimiter_ || is_at_line_end() || (letter == '\t' && delimiter_ == ' ');
}

void CsvReader::skip_spaces() {
  while (peek() == ' ' || (peek() == '\t' && delimiter_ != '\t')) ++position_;
}

void CsvReader::skip_line_end() {
  if (peek() == '\r') ++position_;
  if (peek() == '\n') ++position_;
  ++line_;
}

bool CsvReader::skip_delimiter() {
  if (delimiter_ == ' ') skip_spaces();
  if (is_at_line_end()) return false;
  if (delimiter_ != ' ') ++position_;
  return true;
}

void CsvReader::read_quoted(std::string& cell) {
  const int64_t first_line = line_;
  for (++position_;; ++position_) {
    if (peek() == end_of_file || cell.size() > longest_cell) {
      fail("line {}: a quotation mark is never closed", first_line);
    }
    if (peek() == '"') {
      ++position_;
      if (peek() != '"') break;
    }
    if (peek() == '\r' || (peek() == '\n' && !cell.ends_with('\r'))) ++line_;
    cell += text_[position_];
  }
  if (line_ == first_line) return;
  // Two stray quotation marks would make one cell of all the rows between them.
  if (delimiter_ != ' ') skip_spaces();
  if (!is_at_cell_end()) {
    fail("line {}: a quotation mark is never closed, since the one on line {} ends no cell", first_line, line_);
  }
}

void CsvReader::read_cell(std::string& cell) {
  cell.clear();
  skip_spaces();
  if (peek() == '"') read_quoted(cell);
  for (; !is_at_cell_end(); ++position_) {
    if (cell.size() > longest_cell) fail("line {}: a cell is longer than {} bytes", line_, longest_cell);
    cell += text_[position_];
  }
  trim(cell);
  if (cell == control_z) cell.clear();
}

bool CsvReader::next(CsvRecord& record) {
  for (skip_spaces(); is_at_line_end(); skip_spaces()) {
    if (peek() == end_of_file) return false;
    skip_line_end();
  }
  record.line = line_;
  record.filled = 0;
  size_t count = 0;
  do {
    if (count == record.cells.size()) record.cells.emplace_back();
    std::string& cell = record.cells[count++];
    read_cell(cell);
    if (!cell.empty()) record.filled = count;
  } while (skip_delimiter());
  record.cells.resize(count);
  record.last_line = line_;
  skip_line_end();
  return true;
}

}  // namespace tarn
