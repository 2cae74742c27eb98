// A table's samples. From the first one on, each line is a sample, is empty, or is an error.

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/support/fail.hpp"
#include "framework/data/readers.hpp"
#include "framework/data/tables/csv_inputs.hpp"
#include "framework/data/tables/csv_labels.hpp"
#include "framework/data/tables/csv_layout.hpp"
#include "framework/data/tables/csv_records.hpp"

namespace tarn {
namespace {

/// The records that are samples, each checked for its width. It notes where rows and lines do not match up.
class SampleRecords {
 public:
  /// With `inputs_to_check`, it leaves out the rows that lack a value.
  SampleRecords(const std::string& path, const CsvLayout& layout, const CsvInputs* inputs_to_check)
      : reader_(path, layout.encoding, layout.delimiter),
        layout_(layout),
        inputs_to_check_(inputs_to_check),
        last_line_(layout.first_line - 1) {}

  bool next(CsvRecord& record) {
    int64_t empty_line = 0;
    while (reader_.next(record)) {
      if (record.line < layout_.first_line) continue;
      if (record.filled == 0) {
        if (empty_line == 0) empty_line = record.line;
        continue;
      }
      // In a single column, pandas writes a missing value as "" and a spreadsheet as a blank line.
      if (layout_.width == 1 && empty_line != 0) fail("line {}: expected a number, got an empty cell", empty_line);
      if (layout_.width == 1 && record.line > last_line_ + 1) empty_line = last_line_ + 1;
      if (first_empty_line_ == 0) first_empty_line_ = empty_line;
      if (first_long_row_ == 0 && record.last_line > record.line) first_long_row_ = record.line;
      last_line_ = record.last_line;
      check(record);
      if (inputs_to_check_ != nullptr && inputs_to_check_->lacks_a_value(record)) {
        if (dropped_count_++ == 0) first_dropped_line_ = record.line;
        continue;
      }

      return true;
    }
    return false;
  }

  void add_notes(std::vector<std::string>& notes) const {
    if (first_empty_line_ != 0) {
      notes.push_back(
          fmt::format("empty rows between the samples were skipped, the first on line {}", first_empty_line_));
    }
    if (dropped_count_ > 0) {
      notes.push_back(fmt::format("{} row(s) with missing values were dropped, the first on line {}", dropped_count_,
                                  first_dropped_line_));
    }
    if (first_long_row_ != 0) {
      notes.push_back(fmt::format("quoted cells run over several lines, the first from line {}", first_long_row_));
    }
  }

 private:
  void check(const CsvRecord& record) const {
    if (record.cells.size() < layout_.width || record.filled > layout_.most_filled) {
      fail("line {} has {} cells, but the other rows have {}; if it is split wrongly, give --delimiter or --decimal",
           record.line, record.filled > layout_.width ? record.filled : record.cells.size(), layout_.width);
    }
    if (!layout_.header.empty() && std::equal(layout_.header.begin(), layout_.header.end(), record.cells.begin()) &&
        !std::all_of(layout_.inputs.begin(), layout_.inputs.end(),
                     [&](size_t column) { return parse_number(record.cells[column]).has_value(); })) {
      fail("line {} repeats the header; remove it", record.line);
    }
  }

  CsvReader reader_;
  const CsvLayout& layout_;
  const CsvInputs* inputs_to_check_;
  int64_t last_line_;
  int64_t dropped_count_ = 0;
  int64_t first_dropped_line_ = 0;
  int64_t first_empty_line_ = 0;
  int64_t first_long_row_ = 0;
};

/// Without a header, what picked them. With one, none unless each has a name of its own.
std::vector<std::string> input_names(const CsvLayout& layout, const DataOptions& options) {
  if (layout.header.empty()) return options.columns;
  std::vector<std::string> names;
  for (const size_t column : layout.inputs) names.push_back(layout.header[column]);
  const std::set<std::string> distinct(names.begin(), names.end());
  const bool are_usable = distinct.size() == names.size() && !distinct.contains("") && !parse_number(names[0]);
  return are_usable ? names : std::vector<std::string>();
}

/// "150 rows, a header on line 1 (a, b, kind), labels in column 3 ('kind'), 2 inputs".
std::string table_summary(const CsvLayout& layout, size_t rows, int64_t inputs) {
  std::vector<std::string> labels;
  for (const size_t column : layout.labels) labels.push_back(layout.column_name(column));
  return fmt::format("{} row{}, {}, {}, {} input{}", rows, rows == 1 ? "" : "s", layout.header_text,
                     labels.empty() ? "no labels" : "labels in " + comma_separated(labels), inputs,
                     inputs == 1 ? "" : "s");
}

CsvInputs learned_inputs(const std::string& path, const CsvLayout& layout, const DataOptions& options) {
  CsvInputs inputs(layout, options);
  if (!inputs.needs_to_learn()) return inputs;
  NumberParser numbers(options.decimal);
  SampleRecords records(path, layout, options.drop_missing ? &inputs : nullptr);
  for (CsvRecord record; records.next(record);) inputs.observe(record, numbers);
  inputs.settle();
  return inputs;
}

bool fits_a_byte(double value) { return value >= 0 && value <= UINT8_MAX && value == std::floor(value); }

/// Nothing if a value does not fit T, which is first tried as a byte, so that pixels stay small.
template <class T>
std::optional<DataSplits> read_samples(const std::string& path, const CsvLayout& layout, CsvInputs inputs,
                                       const DataOptions& options) {
  std::vector<double> values;
  std::vector<T> row(inputs.width());
  RowWriter rows({{std::ssize(row)}, dtype_of<T>}, options.memory_bytes);
  NumberParser numbers(options.decimal);
  CsvTargets targets(layout.labels, [&](size_t column) { return layout.column_name(column); });
  const auto lines = std::make_shared<std::vector<int64_t>>();
  SampleRecords records(path, layout, options.drop_missing ? &inputs : nullptr);
  for (CsvRecord record; records.next(record);) {
    targets.add(record, numbers);
    inputs.encode(record, numbers, values);
    if (std::is_same_v<T, uint8_t> && !std::ranges::all_of(values, fits_a_byte)) return std::nullopt;
    std::ranges::copy(values, row.begin());
    rows.append(row.data(), 1);
    lines->push_back(record.line);
  }
  numbers.finish(layout.delimiter);
  if (lines->empty()) fail("every row lacks a value; --fill-missing or --columns may keep some");

  Columns columns{.x = {rows.finish()},
                  .facts = {.class_names = options.class_names,
                            .columns = input_names(layout, options),
                            .column_facts = inputs.facts()},
                  .source_of = [lines](int64_t number) { return fmt::format("line {}", (*lines)[number]); }};
  if (!layout.labels.empty()) columns.y = {targets.finish(layout.header, columns.facts)};
  // A column that was named might not be found again by itself.
  if (layout.labels.size() == 1 && !layout.header.empty() && !wanted_label_columns(options, layout.header).empty()) {
    const std::string& name = layout.header[layout.labels[0]];
    if (!name.empty() && std::ranges::count(layout.header, name) == 1) columns.facts.label_columns = {name};
  }
  DataSplits splits{.training = dataset_of(std::move(columns)), .notes = layout.notes};
  records.add_notes(splits.notes);
  inputs.add_notes(splits.notes);
  splits.notes.push_back(table_summary(layout, lines->size(), inputs.width()));
  return splits;
}

}  // namespace

DataSplits open_csv(const std::string& path, const DataOptions& options) {
  return in_context(path, [&] {
    const CsvLayout layout = find_csv_layout(path, options);
    if (options.label_separator) fail("--label-separator is for a table of labels beside images or sounds");
    const CsvInputs inputs = learned_inputs(path, layout, options);
    std::optional<DataSplits> splits = read_samples<uint8_t>(path, layout, inputs, options);
    if (!splits) splits = read_samples<float>(path, layout, inputs, options);
    return std::move(splits).value();
  });
}

}  // namespace tarn
