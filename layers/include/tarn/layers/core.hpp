#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct DenseOptions {
  int64_t units = 0;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  std::string name{};
};
/// Acts on the last axis.
using Dense = BuiltinLayer<"Dense", DenseOptions>;

}  // namespace tarn
