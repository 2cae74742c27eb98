#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct ActivationOptions {
  ActivationFunction activation{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ActivationOptions> = std::tuple(&ActivationOptions::activation);

/// Applies an activation function. The shape stays, except that "glu" halves the last axis.
///
///     Activation("relu")
using Activation = BuiltinLayer<"Activation", ActivationOptions>;

struct ReLUOptions {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ReLUOptions> = std::tuple(&ReLUOptions::max_value,
                                                                        &ReLUOptions::negative_slope,
                                                                        &ReLUOptions::threshold);

/// y = min(x, max_value) for x > threshold, and negative_slope * (x - threshold) otherwise.
///
///     ReLU()
///     ReLU(6)  // ReLU6
using ReLU = BuiltinLayer<"ReLU", ReLUOptions>;

struct LeakyReLUOptions {
  double negative_slope = 0.3;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<LeakyReLUOptions> = std::tuple(&LeakyReLUOptions::negative_slope);

/// y = x for x >= 0, and negative_slope * x otherwise.
///
///     LeakyReLU(0.2)
using LeakyReLU = BuiltinLayer<"LeakyReLU", LeakyReLUOptions>;

struct PReLUOptions {
  Initializer alpha_initializer = "zeros";
  Regularizer alpha_regularizer{};
  Constraint alpha_constraint{};
  Sizes shared_axes{};  ///< Counted from 1. Alpha has the shape of a whole sample, with size 1 on these.
  std::string name{};
};
/// y = x for x >= 0, and alpha * x otherwise, where alpha is a weight.
///
///     PReLU({.shared_axes = {1, 2}})  // One alpha for each channel of an image.
using PReLU = BuiltinLayer<"PReLU", PReLUOptions>;

struct ELUOptions {
  double alpha = 1;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ELUOptions> = std::tuple(&ELUOptions::alpha);

/// y = x for x > 0, and alpha * (exp(x) - 1) otherwise.
///
///     ELU(1.0)
using ELU = BuiltinLayer<"ELU", ELUOptions>;

struct SoftmaxOptions {
  Sizes axis = -1;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<SoftmaxOptions> = std::tuple(&SoftmaxOptions::axis);

/// y = exp(x) / sum(exp(x)), with one sum over all the listed axes.
///
///     Softmax(-1)
using Softmax = BuiltinLayer<"Softmax", SoftmaxOptions>;

}  // namespace tarn
