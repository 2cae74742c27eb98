#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct ActivationOptions {
  ActivationFunction activation{};
  std::string name{};
};
using Activation = BuiltinLayer<"Activation", ActivationOptions>;

struct ReLUOptions {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
  std::string name{};
};
using ReLU = BuiltinLayer<"ReLU", ReLUOptions>;

}  // namespace tarn
