// From a row's cells to a model's inputs: missing values, categories and standardizing.
#pragma once

#include <set>

#include "framework/data/tables/csv_cells.hpp"
#include "framework/data/tables/csv_layout.hpp"
#include "framework/data/tables/csv_records.hpp"

namespace tarn {

class CsvInputs {
 public:
  CsvInputs(const CsvLayout& layout, const DataOptions& options);

  /// Whether every row must pass through `observe`, and then `settle` be called, before any is encoded.
  bool needs_to_learn() const { return learns_columns_ || learns_fills_; }
  void observe(const CsvRecord& record, NumberParser& numbers);
  void settle();

  /// Whether a label, or an input that cannot be filled, is missing.
  bool lacks_a_value(const CsvRecord& record) const;
  /// The number of values that `encode` gives.
  int64_t width() const;
  void encode(const CsvRecord& record, NumberParser& numbers, std::vector<double>& values);

  /// None if every column is used as it is stored.
  std::vector<ColumnFacts> facts() const;
  void add_notes(std::vector<std::string>& notes) const;

 private:
  struct Observed {
    std::set<std::string> categories;
    std::vector<double> values;  ///< Only if the median is needed.
    double count = 0;
    double mean = 0;
    double squares = 0;  ///< The sum of squared distances from the mean.
  };

  bool is_category(size_t input) const { return is_one_hot_[input] || !facts_[input].categories.empty(); }
  bool is_missing(const CsvRecord& record, size_t input) const;
  /// Nothing if it is missing.
  std::optional<double> number_in(const CsvRecord& record, size_t input, NumberParser& numbers) const;
  double fill_for(size_t input);
  [[noreturn]] void refuse_missing(const CsvRecord& record, size_t input) const;

  const CsvLayout& layout_;
  const DataOptions& options_;
  std::vector<ColumnFacts> facts_;
  std::vector<bool> is_one_hot_;
  bool learns_columns_;
  bool learns_fills_;
  std::vector<Observed> observed_;
  int64_t filled_count_ = 0;
};

}  // namespace tarn
