// A CSV file's samples and labels.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backends/fail.hpp"
#include "framework/data/csv_layout.hpp"
#include "framework/data/csv_records.hpp"
#include "framework/data/readers.hpp"

namespace tarn {
namespace {

/// A file has one decimal mark. With the other one in use too, "1,234" could be off by a factor of a thousand.
class DecimalMarks {
 public:
  void note(const WrittenNumber& number, const std::string& text, int64_t line) {
    if (number.decimal_mark == 0) return;
    Use& use = uses_[number.decimal_mark == ',' ? 1 : 0];
    if (use.line == 0) use.text = text, use.line = line;
    use.is_certain = use.is_certain || !number.is_ambiguous;
    if (uses_[0].line == 0 || uses_[1].line == 0) return;
    fail("it has both '{}' (line {}) and '{}' (line {}); save it with one decimal mark, and no thousands separators",
         uses_[0].text, uses_[0].line, uses_[1].text, uses_[1].line);
  }

  /// Semicolons go with decimal commas, and other delimiters with decimal points.
  void check(char delimiter) const {
    const Use& unusual = uses_[delimiter == ';' ? 0 : 1];
    if (unusual.line == 0 || unusual.is_certain) return;
    fail(
        "line {}: '{}' could have decimals or a thousands separator; save the file with decimal points, commas between "
        "cells, and no thousands separators",
        unusual.line, unusual.text);
  }

 private:
  struct Use {
    std::string text;
    int64_t line = 0;
    bool is_certain = false;
  };
  std::array<Use, 2> uses_;
};

class Labels {
 public:
  void add(const std::string& cell, int64_t line, DecimalMarks& marks) {
    const std::optional<WrittenNumber> number = parse_number(cell);
    if (number) marks.note(*number, cell, line);
    numbers_.push_back(number ? number->value : 0);
    text_count_ += number ? 0 : 1;
    if (!number && first_text_.line == 0) first_text_ = {cell, line};
    // A column of measurements would have as many kinds as rows.
    if (kinds_.size() > most_kinds && text_count_ == 0) return;
    const auto [entry, is_new] = codes_by_text_.try_emplace(cell, kinds_.size());
    if (is_new) kinds_.push_back({as_utf8(cell), line});
    codes_.push_back(static_cast<int32_t>(entry->second));
  }

  /// `names` gives the classes if it is not empty, and else gets them.
  Tensor finish(std::vector<std::string>& names) const {
    const int64_t count = std::ssize(numbers_);
    if (text_count_ > 0 &&
        (20 * text_count_ < count || codes_.size() < numbers_.size() || (text_count_ == 1 && count > 2))) {
      fail("line {}: the label is '{}', but the others are numbers", first_text_.line, as_utf8(first_text_.text));
    }
    const auto is_named = [&](const Kind& kind) {
      return std::find(names.begin(), names.end(), kind.text) != names.end();
    };
    if (text_count_ == 0 && !std::all_of(kinds_.begin(), kinds_.end(), is_named)) {
      const bool is_whole =
          std::all_of(numbers_.begin(), numbers_.end(), [](double value) { return value == std::floor(value); });
      return Tensor({count}, numbers_, "cpu").to(is_whole ? DType::int64 : DType::float32);
    }
    if (names.empty()) names = sorted_names();
    std::map<std::string, int64_t> places;
    for (size_t i = 0; i < names.size(); ++i) places.emplace(names[i], i);
    std::vector<int64_t> classes;
    for (const int32_t code : codes_) {
      const Kind& kind = kinds_[code];
      if (!places.contains(kind.text))
        fail("line {}: the label '{}' is not one of the classes {}", kind.line, kind.text, comma_separated(names));
      classes.push_back(places[kind.text]);
    }
    return {{count}, classes, "cpu"};
  }

 private:
  struct Kind {
    std::string text;
    int64_t line = 0;
  };
  static constexpr size_t most_kinds = 100'000;

  /// Single letters may differ by case, as in a set of handwritten ones. Longer names that do are slips.
  std::vector<std::string> sorted_names() const {
    std::map<std::string, const Kind*> by_lower_case;
    std::vector<std::string> names;
    for (const Kind& kind : kinds_) {
      names.push_back(kind.text);
      const auto [entry, is_new] = by_lower_case.emplace(kind.text.size() > 1 ? lowered(kind.text) : kind.text, &kind);
      if (!is_new)
        fail(
            "the labels '{}' (line {}) and '{}' (line {}) differ only by case; spell them alike, or list the class "
            "names",
            entry->second->text, entry->second->line, kind.text, kind.line);
    }
    std::sort(names.begin(), names.end());
    return names;
  }

  std::vector<double> numbers_;
  std::vector<int32_t> codes_;
  std::vector<Kind> kinds_;
  std::map<std::string, size_t> codes_by_text_;
  int64_t text_count_ = 0;
  Kind first_text_;
};

void check_width(const CsvRecord& record, const CsvLayout& layout) {
  const size_t count = record.cells.size();
  if (count != layout.width) fail("line {} has {} cells, but the other rows have {}", record.line, count, layout.width);
  if (record.cells == layout.header) fail("line {} repeats the header; remove it", record.line);
  if (layout.label && record.cells[*layout.label].empty())
    fail("line {}: the label, in {}, is empty", record.line, layout.column_name(*layout.label));
}

/// Without a header, what picked them. With one, none unless each has a name of its own.
std::vector<std::string> input_names(const CsvLayout& layout, const DataOptions& options) {
  if (layout.header.empty()) return options.columns;
  std::vector<std::string> names;
  for (const size_t column : layout.inputs) names.push_back(as_utf8(layout.header[column]));
  const std::set<std::string> distinct(names.begin(), names.end());
  return distinct.size() == names.size() && !distinct.contains("") && !parse_number(names[0])
             ? names
             : std::vector<std::string>();
}

/// Nothing if a value does not fit T, which is first tried as a byte, so that pixels stay small.
template <class T>
std::optional<Dataset> read_samples(const std::string& path, const CsvLayout& layout, const DataOptions& options) {
  std::vector<T> row(layout.inputs.size());
  RowWriter rows({{std::ssize(row)}, dtype_of<T>}, options.memory_bytes);
  DecimalMarks marks;
  Labels labels;
  const auto lines = std::make_shared<std::vector<int64_t>>();
  CsvReader reader(path, layout.delimiter);
  for (CsvRecord record; reader.next(record);) {
    if (record.line < layout.first_line) continue;
    check_width(record, layout);
    if (layout.label) labels.add(record.cells[*layout.label], record.line, marks);
    size_t next = 0;
    for (const size_t column : layout.inputs) {
      const std::string& cell = record.cells[column];
      const std::optional<WrittenNumber> number = parse_number(cell);
      if (!number || std::abs(number->value) > std::numeric_limits<float>::max()) {
        fail("line {}, {}: expected a number, got {}{}", record.line, layout.column_name(column),
             cell.empty() ? "an empty cell" : "'" + as_utf8(cell.substr(0, 40)) + "'",
             lines->empty() ? "; --columns (in C++, columns) can leave a column out" : "");
      }
      marks.note(*number, cell, record.line);
      if (sizeof(T) == 1 && !(number->value >= 0 && number->value <= 255 && number->value == std::floor(number->value)))
        return std::nullopt;
      row[next++] = static_cast<T>(number->value);
    }
    rows.append(row.data(), 1);
    lines->push_back(record.line);
  }
  marks.check(layout.delimiter);
  const DataFacts facts{.class_names = options.class_names, .columns = input_names(layout, options)};
  Columns columns{
      {rows.finish()}, {}, {}, facts, [lines](int64_t number) { return fmt::format("line {}", (*lines)[number]); }};
  if (layout.label) columns.y = {labels.finish(columns.facts.class_names)};
  return dataset_of(std::move(columns));
}

}  // namespace

DataSplits open_csv(const std::string& path, const DataOptions& options) {
  return at_place(path, [&] {
    const CsvLayout layout = find_csv_layout(path, options);
    const std::optional<Dataset> bytes = read_samples<uint8_t>(path, layout, options);
    return DataSplits{bytes ? bytes : read_samples<float>(path, layout, options), {}, layout.notes};
  });
}

}  // namespace tarn
