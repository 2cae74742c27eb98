#include "framework/data/tables/csv_cells.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

constexpr std::string_view narrow_no_break_space = "\xE2\x80\xAF";
constexpr std::string_view typographic_minus = "\xE2\x88\x92";
constexpr std::string_view decimal_advice = "give the decimal mark with --decimal (in C++, decimal)";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Whether `digits` is one to three digits, and then groups of three, each behind `mark`.
bool is_grouped(std::string_view digits, char mark) {
  for (size_t i = 0; i < digits.size(); ++i) {
    const bool is_place_of_mark = (digits.size() - i) % 4 == 0;
    if (is_place_of_mark ? digits[i] != mark || i == 0 : !is_digit(digits[i])) return false;
  }
  return digits.size() > 4 && digits[0] != '0';
}

/// The last mark is the decimal one, unless it comes twice: "1.234,5" is 1234.5, "1,234,567" is whole, and "1,234" is
/// 1.234 but ambiguous.
std::optional<WrittenNumber> parse_unsigned(std::string_view text, std::optional<char> decimal) {
  constexpr size_t most_digits_of_an_int = 9;
  if (text.empty() || !(is_digit(text[0]) || text[0] == '.' || text[0] == ',')) return std::nullopt;
  if (text.size() <= most_digits_of_an_int && std::all_of(text.begin(), text.end(), is_digit)) {
    int whole = 0;
    for (const char digit : text) whole = 10 * whole + (digit - '0');
    return WrittenNumber{static_cast<double>(whole)};
  }

  std::string plain(text);
  for (const std::string_view space : {no_break_space, narrow_no_break_space}) {
    for (size_t place = plain.find(space); place != std::string::npos; place = plain.find(space, place)) {
      plain.replace(place, space.size(), " ");
    }
  }
  WrittenNumber number;
  size_t mark = plain.find_last_of(".,");
  if (mark != std::string::npos) {
    const char last = plain[mark];
    const bool groups = decimal ? last != *decimal : plain.find(last) < mark;
    if (groups) {
      if (!is_grouped(plain, last)) return std::nullopt;
      number.decimal_mark = last == '.' ? ',' : '.';
      mark = std::string::npos;
    } else {
      number.decimal_mark = last;
      number.is_ambiguous = !decimal && is_grouped(plain, last);
      plain[mark] = '.';
    }
  }
  for (const char grouping : {',', '.', ' ', '\''}) {
    if (grouping == number.decimal_mark || !is_grouped(std::string_view(plain).substr(0, mark), grouping)) continue;
    std::string whole = plain.substr(0, mark);
    std::erase(whole, grouping);
    plain.replace(0, mark, whole);
    break;
  }
  const auto [end, status] = std::from_chars(plain.data(), plain.data() + plain.size(), number.value);
  return status == std::errc() && end == plain.data() + plain.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<WrittenNumber> parse_number(std::string_view text, std::optional<char> decimal) {
  const bool is_negative = text.starts_with('-') || text.starts_with(typographic_minus);
  if (text.starts_with(typographic_minus)) {
    text.remove_prefix(typographic_minus.size());
  } else if (is_negative || text.starts_with('+')) {
    text.remove_prefix(1);
  }
  std::optional<WrittenNumber> number = parse_unsigned(text, decimal);
  if (number && is_negative) number->value = -number->value;
  return number;
}

std::optional<bool> parse_boolean(const std::string& cell) {
  const std::string word = lowered(cell);
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

CellKind kind_of_cell(const std::string& cell) {
  static const std::set<std::string> missing_values{
      "na",        "n/a",   "n.a.", "<na>", "nan",     "-nan",    "nat",       "null",    "(null)",       "\\n",
      "none",      "nil",   "nd",   "n.d.", "missing", "unknown", "undefined", "inf",     "-inf",         "infinity",
      "-infinity", "error", "err",  "tbd",  "#n/a",    "#na",     "#name?",    "no data", "not available"};
  if (cell.empty()) return CellKind::empty;
  if (parse_number(cell)) return CellKind::number;
  if (parse_boolean(cell)) return CellKind::boolean;
  const bool is_spreadsheet_error = cell.starts_with('#') && cell.ends_with('!');
  const bool is_placeholder = cell.find_first_not_of("?-.*_") == std::string::npos || cell == "—" || cell == "–";
  const bool is_missing = is_spreadsheet_error || is_placeholder || missing_values.contains(lowered(cell));
  return is_missing ? CellKind::missing : CellKind::word;
}

bool is_missing_label(const std::string& cell) {
  static const std::set<std::string> marks{"", "?", "na", "n/a", "nan", "null"};
  return marks.contains(lowered(cell));
}

bool is_label_name(const std::string& cell) {
  static const std::set<std::string> names{"label", "labels", "class", "target", "category", "y"};
  return names.contains(lowered(cell));
}

std::string abridged(const std::string& cell) {
  size_t length = 40;
  if (cell.size() <= length) return cell;
  const auto continues_a_character = [](char byte) { return (byte & 0xC0) == 0x80; };
  while (length > 0 && continues_a_character(cell[length])) --length;
  return cell.substr(0, length) + "...";
}

std::optional<double> NumberParser::parse(const std::string& cell, int64_t line) {
  const std::optional<WrittenNumber> number = parse_number(cell, decimal_);
  if (!number) return std::nullopt;
  if (number->decimal_mark == 0) return number->value;
  Use& use = number->decimal_mark == ',' ? comma_ : point_;
  if (use.line == 0) use = {cell, line};
  use.is_certain = use.is_certain || !number->is_ambiguous;
  if (point_.line != 0 && comma_.line != 0) {
    fail("the table has both '{}' (line {}) and '{}' (line {}); if one of them groups thousands, {}", point_.text,
         point_.line, comma_.text, comma_.line, decimal_advice);
  }
  return number->value;
}

void NumberParser::finish(char delimiter) const {
  const Use& unusual = delimiter == ';' ? point_ : comma_;
  if (unusual.line == 0 || unusual.is_certain) return;
  fail("line {}: '{}' could have decimals or a thousands separator; {}", unusual.line, unusual.text, decimal_advice);
}

}  // namespace tarn
