#pragma once

// Convolution layers. Shapes are given channels-last; with "channels_first", the channels follow the batch axis.
// A kernel spans extent = (kernel_size - 1) * dilation_rate + 1 inputs. `strides` and `dilation_rate` cannot both be
// above 1.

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
template <>
inline constexpr auto detail::leading_options<ConvOptions> = std::tuple(&ConvOptions::filters,
                                                                        &ConvOptions::kernel_size,
                                                                        &ConvOptions::strides, &ConvOptions::padding);

/// y = activation(x correlated with the kernel + bias), from (batch, spatial..., channels) to
/// (batch, spatial..., filters). An axis of n becomes (n + padding - extent) / stride + 1, or ceil(n / stride) for
/// "same". The weights are the kernel, (kernel_size..., channels / groups, filters), and the bias, (filters).
///
///     Conv2D(32, 3, {.padding = "same", .activation = "relu"})
///     Conv2D(32, {3, 5}, 2)  // A 3x5 kernel at stride 2.
using Conv1D = BuiltinLayer<"Conv1D", ConvOptions>;
using Conv2D = BuiltinLayer<"Conv2D", ConvOptions>;
using Conv3D = BuiltinLayer<"Conv3D", ConvOptions>;

struct ConvTransposeOptions {
  int64_t filters = 0;
  Sizes kernel_size{};
  Sizes strides = 1;
  Padding padding{};
  Sizes output_padding{};
  DataFormat data_format{};
  Sizes dilation_rate = 1;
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
template <>
inline constexpr auto detail::leading_options<ConvTransposeOptions> = std::tuple(&ConvTransposeOptions::filters,
                                                                                 &ConvTransposeOptions::kernel_size,
                                                                                 &ConvTransposeOptions::strides,
                                                                                 &ConvTransposeOptions::padding);

/// The transpose of a convolution, which upsamples. Without `output_padding`, an axis of n becomes n * stride for
/// "same", and (n - 1) * stride + max(extent, stride) for "valid". The kernel is (kernel_size..., filters, channels).
///
///     Conv2DTranspose(16, 3, 2, "same")  // Doubles the height and the width.
using Conv1DTranspose = BuiltinLayer<"Conv1DTranspose", ConvTransposeOptions>;
using Conv2DTranspose = BuiltinLayer<"Conv2DTranspose", ConvTransposeOptions>;
using Conv3DTranspose = BuiltinLayer<"Conv3DTranspose", ConvTransposeOptions>;

struct DepthwiseConvOptions {
  Sizes kernel_size{};
  Sizes strides = 1;
  Padding padding{};
  int64_t depth_multiplier = 1;
  DataFormat data_format{};
  Sizes dilation_rate = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint depthwise_constraint{};
  Constraint bias_constraint{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<DepthwiseConvOptions> = std::tuple(&DepthwiseConvOptions::kernel_size,
                                                                                 &DepthwiseConvOptions::strides,
                                                                                 &DepthwiseConvOptions::padding);

/// Convolves each channel alone, and gives channels * depth_multiplier channels. The kernel is
/// (kernel_size..., channels, depth_multiplier).
///
///     DepthwiseConv2D(3, 1, "same")
using DepthwiseConv1D = BuiltinLayer<"DepthwiseConv1D", DepthwiseConvOptions>;
using DepthwiseConv2D = BuiltinLayer<"DepthwiseConv2D", DepthwiseConvOptions>;

struct SeparableConvOptions {
  int64_t filters = 0;
  Sizes kernel_size{};
  Sizes strides = 1;
  Padding padding{};
  DataFormat data_format{};
  Sizes dilation_rate = 1;
  int64_t depth_multiplier = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer pointwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer pointwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint depthwise_constraint{};
  Constraint pointwise_constraint{};
  Constraint bias_constraint{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<SeparableConvOptions> = std::tuple(&SeparableConvOptions::filters,
                                                                                 &SeparableConvOptions::kernel_size,
                                                                                 &SeparableConvOptions::strides,
                                                                                 &SeparableConvOptions::padding);

/// A depthwise convolution and then a pointwise one to `filters` channels, with one bias and activation at the end.
///
///     SeparableConv2D(64, 3)
using SeparableConv1D = BuiltinLayer<"SeparableConv1D", SeparableConvOptions>;
using SeparableConv2D = BuiltinLayer<"SeparableConv2D", SeparableConvOptions>;

}  // namespace tarn
