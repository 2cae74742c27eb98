// A table's targets: a column of numbers or of the names of classes, or several columns of numbers.
#pragma once

#include <tarn/dataset.hpp>

#include <map>
#include <optional>

#include "framework/data/tables/csv_cells.hpp"
#include "framework/data/tables/csv_records.hpp"

namespace tarn {

class CsvLabels {
 public:
  /// `number` is the cell's value, if it has one.
  void add(const std::string& cell, std::optional<double> number, int64_t line);
  /// `facts` give the classes if they have any, and else get them.
  Tensor finish(DataFacts& facts) const;

 private:
  struct Label {
    std::string text;
    int64_t line = 0;  ///< Where it first stands.
  };

  bool has_stray_text() const;
  std::vector<std::string> sorted_names() const;

  std::vector<double> numbers_;
  std::vector<Label> distinct_;
  std::vector<int32_t> codes_;  ///< Each row's place in `distinct_`.
  std::map<std::string, size_t> codes_by_text_;
  int64_t text_count_ = 0;
  Label first_text_;
};

class CsvTargets {
 public:
  CsvTargets(std::vector<size_t> columns, std::function<std::string(size_t)> column_name)
      : columns_(std::move(columns)), column_name_(std::move(column_name)) {}

  void add(const CsvRecord& record, NumberParser& numbers);
  /// (rows) for one column, and else (rows, columns), whose names go from the header to `facts`.
  Tensor finish(const std::vector<std::string>& header, DataFacts& facts) const;

 private:
  std::vector<size_t> columns_;
  std::function<std::string(size_t)> column_name_;
  CsvLabels single_;
  std::vector<double> several_;
};

}  // namespace tarn
