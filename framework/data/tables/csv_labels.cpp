#include "framework/data/tables/csv_labels.hpp"

#include <algorithm>
#include <cmath>

#include "backends/support/fail.hpp"
#include "framework/data/tables/csv_cells.hpp"

namespace tarn {
namespace {

Tensor tensor_of_targets(const Shape& shape, const std::vector<double>& numbers) {
  const bool is_whole = std::ranges::all_of(numbers, [](double value) { return value == std::floor(value); });
  return Tensor(shape, numbers, Device::host()).to(is_whole ? DType::int64 : DType::float32);
}

}  // namespace

void CsvLabels::add(const std::string& cell, std::optional<double> number, int64_t line) {
  constexpr size_t most_numeric_classes = 100'000;
  numbers_.push_back(number.value_or(0));
  if (!number) {
    if (text_count_ == 0) first_text_ = {cell, line};
    ++text_count_;
  }
  // A column of measurements would have as many distinct labels as rows.
  if (distinct_.size() > most_numeric_classes && text_count_ == 0) return;
  const auto [entry, is_new] = codes_by_text_.try_emplace(cell, distinct_.size());
  if (is_new) distinct_.push_back({cell, line});
  codes_.push_back(static_cast<int32_t>(entry->second));
}

/// Classes may be named by digits and by letters alike, but a little text among numbers is damage, and so is NA.
bool CsvLabels::has_stray_text() const {
  constexpr int64_t rows_per_stray = 20;
  const int64_t count = std::ssize(numbers_);
  if (text_count_ == 0 || text_count_ == count) return false;
  const bool has_words = std::any_of(distinct_.begin(), distinct_.end(), [](const Label& label) {
    const CellKind kind = kind_of_cell(label.text);
    return kind != CellKind::number && (kind != CellKind::missing || label.text.size() == 1);
  });
  return !has_words || rows_per_stray * text_count_ < count || codes_.size() < numbers_.size() ||
         (text_count_ == 1 && count > 2);
}

Tensor CsvLabels::finish(DataFacts& facts) const {
  std::vector<std::string>& names = facts.class_names;
  const int64_t count = std::ssize(numbers_);
  std::map<std::string, int64_t> places;
  const auto number_classes = [&] {
    for (size_t i = 0; i < names.size(); ++i) places.emplace(names[i], i);
  };
  number_classes();
  const bool are_all_named =
      codes_.size() == numbers_.size() &&
      std::all_of(distinct_.begin(), distinct_.end(), [&](const Label& label) { return places.contains(label.text); });
  if (!are_all_named && has_stray_text()) {
    fail(
        "line {}: the label is '{}', but others are numbers; if it is a class, list them all with --class-names (in "
        "C++, class_names), and if the line is a header, give --header yes",
        first_text_.line, abridged(first_text_.text));
  }
  if (!are_all_named && text_count_ == 0) return tensor_of_targets({count}, numbers_);
  facts.labels_are_classes = true;
  if (names.empty()) {
    names = sorted_names();
    number_classes();
  }
  std::vector<int64_t> classes;
  for (const int32_t code : codes_) {
    const Label& label = distinct_[code];
    if (!places.contains(label.text)) {
      fail("line {}: the label '{}' is not one of the classes {}", label.line, label.text, comma_separated(names));
    }
    classes.push_back(places[label.text]);
  }
  return {{count}, classes, Device::host()};
}

/// Single letters may differ by case, as in a set of handwritten ones. Longer names that do are slips.
std::vector<std::string> CsvLabels::sorted_names() const {
  // True is class 1, even where no row is False.
  if (distinct_.size() == 1 && parse_boolean(distinct_[0].text) == true) {
    const std::string& word = distinct_[0].text;
    return {word == "true" ? "false" : word == "TRUE" ? "FALSE" : "False", word};
  }
  std::map<std::string, const Label*> by_lower_case;
  std::vector<std::string> names;
  for (const Label& label : distinct_) {
    names.push_back(label.text);
    const auto [entry, is_new] =
        by_lower_case.emplace(label.text.size() > 1 ? lowered(label.text) : label.text, &label);
    if (is_new) continue;
    fail("the labels '{}' (line {}) and '{}' (line {}) differ only by case; spell them alike, or list the class names",
         entry->second->text, entry->second->line, label.text, label.line);
  }
  std::sort(names.begin(), names.end());
  return names;
}

void CsvTargets::add(const CsvRecord& record, NumberParser& numbers) {
  for (const size_t column : columns_) {
    const std::string& cell = record.cells[column];
    if (cell.empty())
      fail("line {}: the label, in {},  is empty; --drop-missing (in C++, drop_missing) leaves such rows out",
           record.line, column_name_(column));
    const std::optional<double> number = numbers.parse(cell, record.line);
    if (columns_.size() == 1) {
      single_.add(cell, number, record.line);
    } else if (number) {
      several_.push_back(*number);
    } else if (const std::optional<bool> truth = parse_boolean(cell)) {
      several_.push_back(*truth ? 1 : 0);
    } else {
      fail("line {}, {}: expected a number, as there are several columns of labels, got '{}'", record.line,
           column_name_(column), abridged(cell));
    }
  }
}

Tensor CsvTargets::finish(const std::vector<std::string>& header, DataFacts& facts) const {
  if (columns_.size() == 1) return single_.finish(facts);
  facts.label_columns.clear();
  for (const size_t column : columns_) {
    facts.label_columns.push_back(header.empty() || header[column].empty() ? std::to_string(column + 1)
                                                                           : header[column]);
  }
  return tensor_of_targets({std::ssize(several_) / std::ssize(columns_), std::ssize(columns_)}, several_);
}

}  // namespace tarn
