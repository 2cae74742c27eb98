#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct ConvOptions {
  int64_t filters = 0;
  Sizes kernel_size{};
  Sizes strides = 1;
  Padding padding{};
  DataFormat data_format{};
  Sizes dilation_rate = 1;
  int64_t groups = 1;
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
using Conv1D = BuiltinLayer<"Conv1D", ConvOptions>;
using Conv2D = BuiltinLayer<"Conv2D", ConvOptions>;
using Conv3D = BuiltinLayer<"Conv3D", ConvOptions>;

}  // namespace tarn
