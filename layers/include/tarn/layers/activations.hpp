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

using ReLU = BuiltinLayer<"ReLU", ReLUOptions>;

struct LeakyReLUOptions {
  double negative_slope = 0.3;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<LeakyReLUOptions> = std::tuple(&LeakyReLUOptions::negative_slope);

using LeakyReLU = BuiltinLayer<"LeakyReLU", LeakyReLUOptions>;

struct PReLUOptions {
  Initializer alpha_initializer = "zeros";
  Regularizer alpha_regularizer{};
  Constraint alpha_constraint{};
  Sizes shared_axes{};  ///< Counted from 1. Alpha has the shape of a whole sample, with size 1 on these.
  std::string name{};
};
using PReLU = BuiltinLayer<"PReLU", PReLUOptions>;

struct ELUOptions {
  double alpha = 1;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ELUOptions> = std::tuple(&ELUOptions::alpha);

using ELU = BuiltinLayer<"ELU", ELUOptions>;

struct SoftmaxOptions {
  Sizes axis = -1;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<SoftmaxOptions> = std::tuple(&SoftmaxOptions::axis);

using Softmax = BuiltinLayer<"Softmax", SoftmaxOptions>;

}  // namespace tarn
