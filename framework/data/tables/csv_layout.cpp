// Which of a table's columns are the inputs, and which holds the labels.

#include "framework/data/tables/csv_layout.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_cells.hpp"
#include "framework/data/tables/csv_header.hpp"

namespace tarn {
namespace {

/// Finds columns in constant time, since a model may ask for many thousands by name.
class ColumnIndex {
 public:
  explicit ColumnIndex(const CsvLayout& layout) : layout_(layout) {
    for (size_t column = 0; column < layout.header.size(); ++column) {
      by_name_[layout.header[column]].push_back(column);
      by_lower_case_[lowered(layout.header[column])].push_back(column);
    }
  }

  /// `wanted` is a name, in any case if none matches exactly, or a place.
  size_t find(const std::string& wanted, std::vector<std::string>& notes) const {
    const std::string name = uncommented(wanted);
    const auto exact = by_name_.find(name);
    const auto loose = by_lower_case_.find(lowered(name));
    if (loose == by_lower_case_.end()) return at_position(wanted);
    const std::vector<size_t>& columns = exact != by_name_.end() ? exact->second : loose->second;
    if (columns.size() > 1) {
      notes.push_back(
          fmt::format("{} columns are named '{}', and column {} was taken", columns.size(), name, columns[0] + 1));
    }
    return columns[0];
  }

 private:
  size_t at_position(const std::string& wanted) const {
    if (wanted == "first") return layout_.has_index ? 1 : 0;
    if (wanted == "last") return layout_.width - 1;
    const double number = parse_number(wanted).value_or(WrittenNumber()).value;
    if (number >= 1 && number <= static_cast<double>(layout_.width) && number == std::floor(number)) {
      return static_cast<size_t>(number) - 1;
    }
    fail(
        "there is no column '{}'; expected a name from the header, 'first', 'last', or a number from 1 to {} (the "
        "table has {})",
        wanted, layout_.width, layout_.header_text);
  }

  const CsvLayout& layout_;
  std::unordered_map<std::string, std::vector<size_t>> by_name_;
  std::unordered_map<std::string, std::vector<size_t>> by_lower_case_;
};

/// The columns that are neither the index nor an input so far.
std::vector<size_t> free_columns(const CsvLayout& layout) {
  std::vector<bool> is_input(layout.width);
  for (const size_t column : layout.inputs) is_input[column] = true;
  std::vector<size_t> columns;
  for (size_t column = layout.has_index ? 1 : 0; column < layout.width; ++column) {
    if (!is_input[column]) columns.push_back(column);
  }
  return columns;
}

bool holds_class_numbers(const std::vector<CsvRecord>& samples, size_t column, int64_t class_count) {
  std::set<double> values;
  for (const CsvRecord& record : samples) {
    values.insert(parse_number(record.cells[column]).value_or(WrittenNumber{-1}).value);
  }
  const auto is_class = [&](double value) {
    return value >= 0 && value == std::floor(value) && value < static_cast<double>(std::max<int64_t>(class_count, 2));
  };
  return values.size() > 1 && std::all_of(values.begin(), values.end(), is_class);
}

/// Such as 1 to N, or -1 and 1.
bool holds_a_number_for_each_class(const std::vector<CsvRecord>& samples, size_t column, int64_t class_count) {
  std::set<double> values;
  for (const CsvRecord& record : samples)
    values.insert(parse_number(record.cells[column]).value_or(WrittenNumber{0.5}).value);
  const auto is_whole = [](double value) { return value == std::floor(value); };
  const bool counts_from_one = !values.empty() && *values.begin() == 1 &&
                               *values.rbegin() <= static_cast<double>(class_count) && values.size() > 1;
  return std::ranges::all_of(values, is_whole) &&
         (counts_from_one || (class_count == 2 && values == std::set<double>{-1, 1}));
}

/// By the first of the tests that exactly one free column passes.
size_t infer_label(const std::vector<CsvRecord>& samples, const CsvLayout& layout, int64_t class_count) {
  const size_t first = layout.has_index ? 1 : 0;
  const auto name_of = [&](size_t column) { return layout.header.empty() ? "" : lowered(layout.header[column]); };
  const auto is_mostly = [&](size_t column, CellKind one, CellKind other) {
    const auto count = std::count_if(samples.begin(), samples.end(), [&](const CsvRecord& record) {
      const CellKind kind = kind_of_cell(record.cells[column]);
      return kind == one || kind == other;
    });
    return 2 * count > std::ssize(samples);
  };
  const bool has_coordinates =
      layout.width - first > 2 && std::any_of(layout.header.begin(), layout.header.end(),
                                              [](const std::string& name) { return lowered(name) == "x"; });
  const std::vector<std::function<bool(size_t)>> tests{
      [&](size_t column) { return is_label_name(name_of(column)) && name_of(column) != "y"; },
      [&](size_t column) { return is_mostly(column, CellKind::word, CellKind::missing); },
      [&](size_t column) { return name_of(column) == "y" && !has_coordinates; },
      [&](size_t column) { return is_mostly(column, CellKind::boolean, CellKind::boolean); },
      [&](size_t column) {
        return (column == first || column + 1 == layout.width) && holds_class_numbers(samples, column, class_count);
      },
      [&](size_t column) {
        return (column == first || column + 1 == layout.width) &&
               holds_a_number_for_each_class(samples, column, class_count);
      },
      [](size_t) { return true; }};
  std::vector<size_t> candidates = free_columns(layout);
  for (const size_t column : layout.one_hot) std::erase(candidates, column);
  for (const auto& passes : tests) {
    std::vector<size_t> columns;
    std::copy_if(candidates.begin(), candidates.end(), std::back_inserter(columns), passes);
    if (columns.size() == 1) return columns[0];
  }
  fail(
      "nothing shows which of its {} columns holds the labels; name that one 'label', or give --label-column (in C++, "
      "label_column)",
      layout.width);
}

void note_unused(const std::vector<size_t>& columns, CsvLayout& layout) {
  constexpr size_t most_named = 10;
  if (columns.empty()) return;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(columns.size(), most_named); ++i) names.push_back(layout.column_name(columns[i]));
  const std::string more = columns.size() > most_named ? fmt::format(" and {} more", columns.size() - most_named) : "";
  layout.notes.push_back(
      fmt::format("{}{} {} not used", comma_separated(names), more, columns.size() == 1 ? "is" : "are"));
}

void assign_columns(const std::vector<CsvRecord>& samples, const DataOptions& options, CsvLayout& layout) {
  const ColumnIndex index(layout);
  if (layout.header.empty() && !options.columns.empty() && !parse_number(options.columns[0])) {
    layout.notes.push_back("the table has no header, so its columns are taken to be " +
                           first_cells({options.columns, options.columns.size()}));
  } else {
    for (const std::string& name : options.columns) layout.inputs.push_back(index.find(name, layout.notes));
  }
  for (const std::string& name : options.one_hot) layout.one_hot.push_back(index.find(name, layout.notes));
  const std::vector<std::string> wanted = wanted_label_columns(options, layout.header);
  if (wanted.empty()) {
    layout.labels = {infer_label(samples, layout, options.class_count)};
  } else if (options.label_column != "none") {
    for (const std::string& name : wanted) layout.labels.push_back(index.find(name, layout.notes));
  }

  std::vector<size_t> others = free_columns(layout);
  for (const size_t label : layout.labels) {
    if (std::ranges::count(layout.inputs, label) + std::ranges::count(layout.one_hot, label) > 0) {
      fail("{} cannot be both an input and the label", layout.column_name(label));
    }
    std::erase(others, label);
  }
  if (layout.inputs.empty()) {
    layout.inputs = std::move(others);
  } else {
    note_unused(others, layout);
    if (layout.header.empty() && !samples.empty()) layout.most_filled = samples[0].cells.size();
  }
  if (layout.inputs.empty()) {
    fail("the table has no column besides the labels; if it has, give --delimiter (in C++, delimiter)");
  }
  for (const size_t column : layout.one_hot) {
    if (std::ranges::count(layout.inputs, column) == 0)
      fail("{} is to be one-hot, but is no input", layout.column_name(column));
  }
}

}  // namespace

void check_table_options(const DataOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    fail("the decimal mark must be '.' or ',', got '{}'", *options.decimal);
  }
  const char delimiter = options.delimiter.value_or(',');
  const bool is_ascii = delimiter != '\0' && (delimiter & 0x80) == 0;
  if (!is_ascii || delimiter == '"' || delimiter == '\n' || delimiter == '\r') {
    fail("the delimiter must be an ASCII character other than a quotation mark or a line break");
  }
}

std::string guessed_encoding_note(const std::string& encoding) {
  return fmt::format("the text is not UTF-8, and was read as {}; --encoding (in C++, encoding) names another",
                     encoding);
}

std::vector<std::string> wanted_label_columns(const DataOptions& options, const std::vector<std::string>& header) {
  const std::string& usual = options.usual_label_column;
  if (options.label_column.empty() && options.label_columns.empty() && !usual.empty() &&
      std::ranges::count(header, usual) == 1)
    return {usual};
  if (options.label_column.empty()) return options.label_columns;
  if (!options.label_columns.empty()) fail("label_column and label_columns were both given; choose one");
  return {options.label_column};
}

size_t find_csv_column(const CsvLayout& layout, const std::string& wanted, std::vector<std::string>& notes) {
  return ColumnIndex(layout).find(wanted, notes);
}

std::string CsvLayout::column_name(size_t column) const {
  return fmt::format("column {}{}", column + 1, header.empty() ? "" : fmt::format(" ('{}')", header[column]));
}

CsvLayout find_csv_layout(const std::string& path, const DataOptions& options) {
  check_table_options(options);
  CsvLayout layout{.encoding = options.encoding.empty() ? encoding_of_file(path) : options.encoding};
  CsvPreview preview = preview_csv(path, layout.encoding, options);
  CsvTop top = find_csv_top(preview, options);
  layout.delimiter = preview.delimiter;
  layout.first_line = preview.records[top.first_sample].line;
  layout.width = std::max(preview.width, top.header ? top.header->filled : 0);
  layout.most_filled = layout.width;
  layout.header_text = "no header";
  layout.notes = std::move(top.notes);
  if (options.encoding.empty() && !layout.encoding.starts_with("UTF")) {
    layout.notes.push_back(guessed_encoding_note(layout.encoding));
  }
  if (top.header) {
    layout.header_text = fmt::format("a header on line {} ({})", top.header->line, first_cells(*top.header));
    layout.header = std::move(top.header->cells);
    layout.header.resize(layout.width);
    const size_t fewest_columns = options.label_column == "none" ? 1 : 2;
    layout.has_index = layout.header[0].empty() && layout.width > fewest_columns;
    if (layout.has_index) layout.notes.emplace_back("column 1 has no name, and was skipped as the numbers of the rows");
  }
  std::erase_if(preview.records,
                [&](const CsvRecord& record) { return record.line < layout.first_line || !record.fits(layout.width); });
  assign_columns(preview.records, options, layout);
  return layout;
}

}  // namespace tarn
