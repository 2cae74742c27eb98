#pragma once

#include <initializer_list>
#include <vector>

namespace tarn {

/// One number, or a list of them. Empty means "not given".
struct Numbers {
  Numbers() = default;
  Numbers(double value) : values{value} {}
  Numbers(std::initializer_list<double> list) : values(list), is_list(true) {}
  Numbers(std::vector<double> list) : values(std::move(list)), is_list(true) {}

  std::vector<double> values;
  bool is_list = false;
};

}  // namespace tarn
