#include "framework/data/tables/csv_inputs.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_header.hpp"

namespace tarn {
namespace {

/// pandas writes 3.0 for 3 in a column that has a missing value.
std::string category_in(const std::string& cell) {
  const std::optional<WrittenNumber> number = cell.ends_with(".0") ? parse_number(cell) : std::nullopt;
  return number ? cell.substr(0, cell.size() - 2) : cell;
}

double median_of(std::vector<double>& values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

CsvInputs::CsvInputs(const CsvLayout& layout, const DataOptions& options)
    : layout_(layout),
      options_(options),
      facts_(options.column_facts),
      learns_columns_(facts_.empty() && (options.standardize || !options.one_hot.empty())),
      learns_fills_(!options.fill_missing.empty() &&
                    (facts_.empty() || !facts_[0].fill || parse_number(options.fill_missing, '.'))),
      observed_(needs_to_learn() ? layout.inputs.size() : 0) {
  const std::string& fill = options.fill_missing;
  if (!fill.empty() && fill != "mean" && fill != "median" && !parse_number(fill, '.')) {
    fail("--fill-missing (in C++, fill_missing) is '{}'; expected mean, median or a number", fill);
  }
  if (facts_.empty()) facts_.resize(layout.inputs.size());
  if (facts_.size() != layout.inputs.size()) {
    fail("the table has {} columns of inputs, but the model was trained on {}", layout.inputs.size(), facts_.size());
  }
  for (const size_t column : layout.inputs)
    is_one_hot_.push_back(learns_columns_ && std::ranges::count(layout.one_hot, column) > 0);
}

/// "None" and "unknown" may well be categories.
bool CsvInputs::is_missing(const CsvRecord& record, size_t input) const {
  const CellKind kind = kind_of_cell(record.cells[layout_.inputs[input]]);
  return kind == CellKind::empty || (kind == CellKind::missing && !is_category(input));
}

bool CsvInputs::lacks_a_value(const CsvRecord& record) const {
  for (const size_t column : layout_.labels) {
    if (is_missing_label(record.cells[column])) return true;
  }
  for (size_t input = 0; input < facts_.size() && options_.fill_missing.empty(); ++input) {
    if (is_missing(record, input)) return true;
  }
  return false;
}

void CsvInputs::refuse_missing(const CsvRecord& record, size_t input) const {
  const std::string& cell = record.cells[layout_.inputs[input]];
  fail(
      "line {}, {}: expected a {}, got {}; --fill-missing mean or --drop-missing (in C++, fill_missing or "
      "drop_missing) deals with missing values",
      record.line, layout_.column_name(layout_.inputs[input]), is_category(input) ? "category" : "number",
      cell.empty() ? "an empty cell" : "'" + abridged(cell) + "'");
}

std::optional<double> CsvInputs::number_in(const CsvRecord& record, size_t input, NumberParser& numbers) const {
  const size_t column = layout_.inputs[input];
  const std::string& cell = record.cells[column];
  const std::optional<double> number = numbers.parse(cell, record.line);
  if (number && std::abs(*number) <= std::numeric_limits<float>::max()) return number;
  if (const std::optional<bool> truth = parse_boolean(cell)) return *truth ? 1 : 0;
  if (is_missing(record, input)) return std::nullopt;
  std::string advice = fmt::format("; --one-hot {} (in C++, one_hot) reads a column of categories", column + 1);
  if (record.line == layout_.first_line) {
    advice += ", --columns (in C++, columns) can leave a column out";
    if (layout_.header.empty()) advice += ", and --header yes makes this line the header";
  }
  fail("line {}, {}: expected a number, got '{}'{}", record.line, layout_.column_name(column), abridged(cell), advice);
}

void CsvInputs::observe(const CsvRecord& record, NumberParser& numbers) {
  constexpr size_t most_categories = 10'000;
  for (size_t input = 0; input < facts_.size(); ++input) {
    Observed& seen = observed_[input];
    if (is_category(input)) {
      if (!is_missing(record, input)) seen.categories.insert(category_in(record.cells[layout_.inputs[input]]));
      if (seen.categories.size() > most_categories) {
        fail("{} has over {} categories; leave it out with --columns", layout_.column_name(layout_.inputs[input]),
             most_categories);
      }
    } else if (const std::optional<double> value = number_in(record, input, numbers)) {
      if (options_.fill_missing == "median") seen.values.push_back(*value);
      // Welford's update.
      const double step = *value - seen.mean;
      seen.mean += step / ++seen.count;
      seen.squares += step * (*value - seen.mean);
    }
  }
}

double CsvInputs::fill_for(size_t input) {
  if (is_category(input)) return 0;
  if (const std::optional<WrittenNumber> number = parse_number(options_.fill_missing, '.')) return number->value;
  Observed& seen = observed_[input];
  if (seen.count == 0)
    fail("{} has no values to fill its missing ones from", layout_.column_name(layout_.inputs[input]));
  return options_.fill_missing == "mean" ? seen.mean : median_of(seen.values);
}

void CsvInputs::settle() {
  for (size_t input = 0; input < facts_.size(); ++input) {
    ColumnFacts& column = facts_[input];
    const Observed& seen = observed_[input];
    if (learns_fills_) column.fill = fill_for(input);
    if (is_one_hot_[input]) {
      if (seen.categories.empty()) fail("{} has no categories", layout_.column_name(layout_.inputs[input]));
      column.categories.assign(seen.categories.begin(), seen.categories.end());
    } else if (learns_columns_ && options_.standardize) {
      column.mean = seen.mean;
      if (seen.squares > 0) column.deviation = std::sqrt(seen.squares / seen.count);
    }
  }
}

int64_t CsvInputs::width() const {
  int64_t count = 0;
  for (const ColumnFacts& column : facts_) count += std::max<int64_t>(std::ssize(column.categories), 1);
  return count;
}

void CsvInputs::encode(const CsvRecord& record, NumberParser& numbers, std::vector<double>& values) {
  values.clear();
  for (size_t input = 0; input < facts_.size(); ++input) {
    const ColumnFacts& column = facts_[input];
    const std::optional<double> number = is_category(input) ? std::nullopt : number_in(record, input, numbers);
    const bool is_absent = !number && is_missing(record, input);
    if (is_absent && !column.fill) refuse_missing(record, input);
    if (is_absent) ++filled_count_;
    if (!is_category(input)) {
      values.push_back((number.value_or(column.fill.value_or(0)) - column.mean) / column.deviation);
      continue;
    }
    const std::string category = category_in(record.cells[layout_.inputs[input]]);
    if (!is_absent && std::ranges::count(column.categories, category) == 0) {
      fail("line {}, {}: '{}' is none of the categories that the model was trained on: {}", record.line,
           layout_.column_name(layout_.inputs[input]), abridged(category),
           first_cells({column.categories, column.categories.size()}));
    }
    for (const std::string& known : column.categories) values.push_back(known == category ? 1 : 0);
  }
}

std::vector<ColumnFacts> CsvInputs::facts() const {
  return std::ranges::count(facts_, ColumnFacts()) == std::ssize(facts_) ? std::vector<ColumnFacts>() : facts_;
}

void CsvInputs::add_notes(std::vector<std::string>& notes) const {
  if (filled_count_ > 0) notes.push_back(fmt::format("{} missing value(s) were filled", filled_count_));
  for (size_t input = 0; input < facts_.size(); ++input) {
    const std::vector<std::string>& categories = facts_[input].categories;
    if (!is_one_hot_[input]) continue;
    notes.push_back(fmt::format("{} gives {} inputs: {}", layout_.column_name(layout_.inputs[input]), categories.size(),
                                first_cells({categories, categories.size()})));
  }
}

}  // namespace tarn
