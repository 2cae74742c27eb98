#pragma once

#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct BatchNormalizationOptions {
  int64_t axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Initializer moving_mean_initializer = "zeros";
  Initializer moving_variance_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  std::string name{};
};
using BatchNormalization = BuiltinLayer<"BatchNormalization", BatchNormalizationOptions>;

}  // namespace tarn
