// A table's column of labels: numbers, or the names of classes.
#pragma once

#include <tarn/tensor.hpp>

#include <map>
#include <optional>

namespace tarn {

class CsvLabels {
 public:
  /// `number` is the cell's value, if it has one.
  void add(const std::string& cell, std::optional<double> number, int64_t line);
  /// `names` gives the classes if it is not empty, and else gets them.
  Tensor finish(std::vector<std::string>& names) const;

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

}  // namespace tarn
