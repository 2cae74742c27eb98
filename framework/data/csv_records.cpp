#include "framework/data/csv_records.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "backends/fail.hpp"

namespace tarn {
namespace {

constexpr std::string_view hard_space = "\xC2\xA0";
constexpr size_t longest_cell = 1 << 20;

void trim(std::string& cell) {
  const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!cell.empty() && (is_blank(cell.back()) || cell.ends_with(hard_space)))
    cell.resize(cell.size() - (is_blank(cell.back()) ? 1 : 2));
  size_t start = 0;
  while (start < cell.size() && (is_blank(cell[start]) || cell.compare(start, 2, hard_space) == 0))
    start += is_blank(cell[start]) ? 1 : 2;
  if (start > 0) cell.erase(0, start);
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Whether `digits` is one to three digits, and then groups of three, each behind `mark`.
bool is_grouped(std::string_view digits, char mark) {
  for (size_t i = 0; i < digits.size(); ++i) {
    if ((digits.size() - i) % 4 == 0 ? digits[i] != mark || i == 0 : !is_digit(digits[i])) return false;
  }
  return digits.size() > 4 && digits[0] != '0';
}

}  // namespace

CsvReader::CsvReader(const std::string& path, char delimiter) : file_(path), delimiter_(delimiter) {}

bool CsvReader::refill() {
  text_.resize(1 << 16);
  text_.resize(file_.read_some(text_.data(), std::ssize(text_)));
  place_ = 0;
  if (!std::exchange(has_started_, true)) {
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) is_big_endian_ = text_[0] == '\xFE';
    text_.erase(0, is_big_endian_ ? 2 : text_.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  if (is_big_endian_) {
    // The two halves of a surrogate pair must be converted together.
    if (text_.size() > 1 && (text_[text_.size() - (*is_big_endian_ ? 2 : 1)] & 0xFC) == 0xD8) {
      char second_half[2];
      text_.append(second_half, file_.read_some(second_half, 2));
    }
    text_ = utf16_as_utf8(text_, *is_big_endian_);
  }
  if (text_.find('\0') != std::string::npos) fail("it is not text: there are zero bytes at or after line {}", line_);
  return !text_.empty();
}

void CsvReader::read_quoted(std::string& cell) {
  const int64_t first_line = line_;
  for (++place_;; ++place_) {
    if (peek() == end_of_file || cell.size() > longest_cell)
      fail("line {}: a quotation mark is never closed", first_line);
    if (peek() == '"' && (++place_, peek() != '"')) return;
    line_ += peek() == '\n' ? 1 : 0;
    cell += text_[place_];
  }
}

void CsvReader::read_cell(std::string& cell) {
  cell.clear();
  while (peek() == ' ') ++place_;
  if (peek() == '"') read_quoted(cell);
  for (int letter = peek(); letter != delimiter_ && letter != '\n' && letter != '\r' && letter != end_of_file;
       ++place_, letter = peek()) {
    if (cell.size() > longest_cell) fail("line {}: a cell is longer than {} bytes", line_, longest_cell);
    cell += static_cast<char>(letter);
  }
  trim(cell);
}

bool CsvReader::next(CsvRecord& record) {
  while (peek() != end_of_file) {
    record.line = line_;
    size_t count = 0;
    size_t filled = 0;
    for (bool goes_on = true; goes_on; place_ += goes_on ? 1 : 0) {
      if (count == record.cells.size()) record.cells.emplace_back();
      read_cell(record.cells[count]);
      // Old programs end a file with Control-Z.
      if (!record.cells[count++].empty() && record.cells[count - 1] != "\x1A") filled = count;
      goes_on = peek() == delimiter_;
    }
    if (peek() == '\r') ++place_;
    if (peek() == '\n') ++place_;
    ++line_;
    record.cells.resize(filled);
    if (filled > 0) return true;
  }
  return false;
}

std::optional<WrittenNumber> parse_number(std::string_view text) {
  constexpr std::string_view long_minus = "\xE2\x88\x92";
  const bool is_negative = text.starts_with('-') || text.starts_with(long_minus);
  text.remove_prefix(text.starts_with(long_minus) ? long_minus.size() : is_negative || text.starts_with('+') ? 1 : 0);
  const double sign = is_negative ? -1 : 1;
  if (text.empty() || !(is_digit(text[0]) || text[0] == '.' || text[0] == ',')) return std::nullopt;
  if (text.size() < 10 && std::all_of(text.begin(), text.end(), is_digit)) {
    int whole = 0;
    for (const char digit : text) whole = 10 * whole + (digit - '0');
    return WrittenNumber{sign * whole};
  }

  std::string plain(text);
  for (const std::string_view space : {hard_space, std::string_view("\xE2\x80\xAF")}) {
    for (size_t place = 0; (place = plain.find(space)) != std::string::npos;) plain.replace(place, space.size(), " ");
  }
  WrittenNumber number;
  size_t mark = plain.find_last_of(".,");
  if (mark != std::string::npos && plain.find(plain[mark]) < mark)
    mark = std::string::npos;  // A repeated mark can only group.
  if (mark != std::string::npos) {
    number.decimal_mark = plain[mark];
    number.is_ambiguous = is_grouped(plain, plain[mark]);
    plain[mark] = '.';
  }
  for (const char grouping : {',', '.', ' ', '\''}) {
    std::string whole = plain.substr(0, mark);
    if (!is_grouped(whole, grouping)) continue;
    std::erase(whole, grouping);
    plain.replace(0, mark, whole);
    break;
  }
  const auto [end, status] = std::from_chars(plain.data(), plain.data() + plain.size(), number.value);
  number.value *= sign;
  return status == std::errc() && end == plain.data() + plain.size() ? std::optional(number) : std::nullopt;
}

}  // namespace tarn
