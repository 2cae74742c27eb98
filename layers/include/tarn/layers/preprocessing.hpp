#pragma once

#include <tarn/layer.hpp>

namespace tarn {

/// One number, or a list that broadcasts along the last axis.
struct Numbers {
  Numbers() = default;
  Numbers(double value) : values{value} {}
  Numbers(std::initializer_list<double> list) : values(list), is_list(true) {}
  Numbers(std::vector<double> list) : values(std::move(list)), is_list(true) {}

  std::vector<double> values;
  bool is_list = false;
};
/// Nested lists are flattened.
void from_config(const Config& config, Numbers& value);
Config to_config(const Numbers& value);

struct RescalingOptions {
  Numbers scale = 1;
  Numbers offset = 0;
  std::string name{};
};
/// x * scale + offset.
using Rescaling = BuiltinLayer<"Rescaling", RescalingOptions>;

}  // namespace tarn
