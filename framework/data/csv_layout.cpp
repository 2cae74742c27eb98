#include "framework/data/csv_layout.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backends/fail.hpp"
#include "framework/data/csv_records.hpp"

namespace tarn {
namespace {

using Records = std::vector<CsvRecord>;

bool is_label_name(const std::string& cell) {
  static const std::set<std::string> names{"label", "labels", "class", "target", "category", "y"};
  return names.contains(lowered(cell));
}

size_t numbers_in(const CsvRecord& record) {
  return std::count_if(record.cells.begin(), record.cells.end(),
                       [](const std::string& cell) { return parse_number(cell).has_value(); });
}

Records first_records(const std::string& path, char delimiter) {
  constexpr size_t most_records = 500;
  constexpr size_t most_cells = 1 << 19;
  CsvReader reader(path, delimiter);
  Records records;
  size_t cells = 0;
  for (CsvRecord record;
       records.size() < most_records && (cells < most_cells || records.size() < 8) && reader.next(record);) {
    cells += records.emplace_back(record).cells.size();
  }
  return records;
}

/// The most common number of cells among the records that hold a number, and how many have it.
std::pair<size_t, size_t> usual_width(const Records& records) {
  std::map<size_t, size_t> counts;
  for (const CsvRecord& record : records)
    counts[record.cells.size()] += record.cells.size() > 1 && numbers_in(record) > 0 ? 1 : 0;
  std::pair<size_t, size_t> best{0, 0};
  for (const auto& entry : counts) best = entry.second >= best.second ? std::pair<size_t, size_t>(entry) : best;
  return best;
}

/// Commas come last, since they also split the decimal commas of a file that has another delimiter.
Records choose_delimiter(const std::string& path, CsvLayout& layout) {
  Records chosen;
  size_t most = 0;
  std::string fault =
      "no rows of numbers were found; expected one sample per row, with commas, semicolons or tabs between its cells";
  for (const char delimiter : {'\t', ';', '|', ','}) {
    try {
      Records records = first_records(path, delimiter);
      const auto [width, count] = usual_width(records);
      if (count > 2 * most)
        most = count, layout.delimiter = delimiter, layout.width = width, chosen = std::move(records);
    } catch (const Error& error) {
      fault = error.what();
    }
  }
  if (most == 0) fail("{}", fault);
  return chosen;
}

/// A table that was never given names has 0, 1, 2, ... as its header, but for the label's.
bool counts_columns(const CsvRecord& record) {
  int64_t next = 0;
  for (const std::string& cell : record.cells) {
    if (next == 0 && cell == "1") next = 1;
    if (parse_number(cell) && cell != std::to_string(next++)) return false;
  }
  return true;
}

bool is_header(const CsvRecord& record, const CsvRecord* next) {
  const size_t numbers = numbers_in(record);
  const size_t width = record.cells.size();
  if (numbers == 0 || std::any_of(record.cells.begin(), record.cells.end(), is_label_name)) return true;
  const bool stands_out = next != nullptr && (numbers < numbers_in(*next) || (width > 8 && !counts_columns(*next)));
  return stands_out && (2 * numbers + 1 < width || (numbers > 2 && counts_columns(record)));
}

/// Drops the title and the header from `records`.
void find_first_sample(Records& records, CsvLayout& layout) {
  size_t first = 0;
  for (; first < records.size(); ++first) {
    const CsvRecord& record = records[first];
    const bool is_full = record.cells.size() == layout.width;
    if (is_full && is_header(record, first + 1 < records.size() ? &records[first + 1] : nullptr)) {
      if (!layout.header.empty())
        layout.notes.push_back(fmt::format("a line of names above line {} was skipped", record.line));
      layout.header = record.cells;
      continue;
    }
    // A short row that is mostly numbers is a damaged sample, and is reported as one.
    if (is_full || 2 * numbers_in(record) > record.cells.size() || !layout.header.empty()) break;
    layout.notes.push_back(fmt::format("line {} was skipped as a title", record.line));
  }
  if (first == records.size()) fail("it has a header, but no samples");
  layout.first_line = records[first].line;
  records.erase(records.begin(), records.begin() + static_cast<std::ptrdiff_t>(first));
  std::erase_if(records, [&](const CsvRecord& record) { return record.cells.size() != layout.width; });
  layout.has_index = !layout.header.empty() && layout.header[0].empty() && layout.width > 2;
  if (layout.has_index) layout.notes.emplace_back("column 1 has no name, and was skipped as the numbers of the rows");
}

size_t named_column(const CsvLayout& layout, const std::string& wanted) {
  for (const bool is_exact : {true, false}) {
    const auto is_wanted = [&](const std::string& name) {
      return is_exact ? as_utf8(name) == wanted : lowered(as_utf8(name)) == lowered(wanted);
    };
    const auto found = std::find_if(layout.header.begin(), layout.header.end(), is_wanted);
    if (found != layout.header.end()) return found - layout.header.begin();
  }
  const double number = wanted == "first"  ? (layout.has_index ? 2 : 1)
                        : wanted == "last" ? static_cast<double>(layout.width)
                                           : parse_number(wanted).value_or(WrittenNumber()).value;
  if (number >= 1 && number <= static_cast<double>(layout.width) && number == std::floor(number))
    return static_cast<size_t>(number) - 1;
  fail("there is no column '{}'; expected a name from the header, 'first', 'last', or a number from 1 to {}", wanted,
       layout.width);
}

bool is_input(const CsvLayout& layout, size_t column) {
  return std::find(layout.inputs.begin(), layout.inputs.end(), column) != layout.inputs.end();
}

void find_named_inputs(const std::vector<std::string>& wanted, CsvLayout& layout) {
  if (layout.header.empty() && !wanted.empty() && !parse_number(wanted[0])) {
    layout.notes.push_back("it has no header, so its columns are taken to be " + comma_separated(wanted));
    return;
  }
  for (const std::string& name : wanted) layout.inputs.push_back(named_column(layout, name));
}

void find_other_inputs(CsvLayout& layout) {
  if (layout.label && is_input(layout, *layout.label))
    fail("{} cannot be both an input and the label", layout.column_name(*layout.label));
  const bool takes_all = layout.inputs.empty();
  for (size_t column = layout.has_index ? 1 : 0; column < layout.width; ++column) {
    if (column == layout.label || (!takes_all && is_input(layout, column))) continue;
    takes_all ? layout.inputs.push_back(column) : layout.notes.push_back(layout.column_name(column) + " is not used");
  }
}

size_t find_label(const Records& samples, const CsvLayout& layout, const DataOptions& options) {
  if (!options.label_column.empty()) return named_column(layout, options.label_column);
  const size_t first = layout.has_index ? 1 : 0;
  const auto only = [&](const auto& holds) -> std::optional<size_t> {
    std::vector<size_t> columns;
    for (size_t column = first; column < layout.width; ++column) {
      if (!is_input(layout, column) && holds(column)) columns.push_back(column);
    }
    return columns.size() == 1 ? std::optional(columns[0]) : std::nullopt;
  };
  // "y" may also be a coordinate, so the other names and a column of text come before it.
  const auto is_named = [&](size_t column, bool as_y) {
    return !layout.header.empty() && is_label_name(layout.header[column]) &&
           (lowered(layout.header[column]) == "y") == as_y;
  };
  const auto is_text = [&](size_t column) {
    return 2 * std::count_if(samples.begin(), samples.end(),
                             [&](const CsvRecord& record) { return !parse_number(record.cells[column]); }) >
           std::ssize(samples);
  };
  const auto holds_classes = [&](size_t column) {
    if (column != first && column + 1 != layout.width) return false;
    std::set<double> values;
    for (const CsvRecord& record : samples)
      values.insert(parse_number(record.cells[column]).value_or(WrittenNumber{-1}).value);
    const auto is_class = [&](double value) {
      return value >= 0 && value == std::floor(value) &&
             value < static_cast<double>(std::max<int64_t>(options.class_count, 2));
    };
    return values.size() > 1 && std::all_of(values.begin(), values.end(), is_class);
  };
  const bool has_x = std::any_of(layout.header.begin(), layout.header.end(),
                                 [](const std::string& name) { return lowered(name) == "x"; }) &&
                     layout.width - first > 2;
  for (const std::optional<size_t>& column : {only([&](size_t c) { return is_named(c, false); }), only(is_text),
                                              only([&](size_t c) { return !has_x && is_named(c, true); }),
                                              only(holds_classes), only([](size_t) { return true; })}) {
    if (column) return *column;
  }
  fail(
      "it is not clear which of its {} columns holds the labels; name that one 'label', or give --label-column (in "
      "C++, label_column)",
      layout.width);
}

}  // namespace

std::string CsvLayout::column_name(size_t column) const {
  return fmt::format("column {}{}", column + 1, header.empty() ? "" : fmt::format(" ('{}')", as_utf8(header[column])));
}

CsvLayout find_csv_layout(const std::string& path, const DataOptions& options) {
  CsvLayout layout;
  Records records = choose_delimiter(path, layout);
  find_first_sample(records, layout);
  find_named_inputs(options.columns, layout);
  if (options.label_column != "none") layout.label = find_label(records, layout, options);
  find_other_inputs(layout);
  if (options.label_column.empty()) layout.notes.push_back("the labels are in " + layout.column_name(*layout.label));
  return layout;
}

}  // namespace tarn
