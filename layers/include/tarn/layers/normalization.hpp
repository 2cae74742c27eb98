#pragma once

// Each computes y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the biased variance, and keeps the
// shape. They differ in the axes of the statistics. `scale` and `center` say whether gamma and beta exist.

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
template <>
inline constexpr auto detail::leading_options<BatchNormalizationOptions> = std::tuple(
    &BatchNormalizationOptions::axis, &BatchNormalizationOptions::momentum, &BatchNormalizationOptions::epsilon);

/// One mean, variance, gamma and beta for each channel on `axis`. Training uses the batch's statistics, and updates
/// moving = moving * momentum + the batch's * (1 - momentum). Otherwise, and when frozen, it uses the moving ones.
///
///     BatchNormalization({.momentum = 0.9})
using BatchNormalization = BuiltinLayer<"BatchNormalization", BatchNormalizationOptions>;

struct LayerNormalizationOptions {
  Sizes axis = -1;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  bool rms_scaling = false;  ///< Divides by the deviation without subtracting the mean, and has gamma but no beta.
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<LayerNormalizationOptions> =
    std::tuple(&LayerNormalizationOptions::axis, &LayerNormalizationOptions::epsilon);

/// The statistics are over the listed axes, and gamma and beta have the sizes of those axes.
///
///     LayerNormalization(-1, 1e-5)
using LayerNormalization = BuiltinLayer<"LayerNormalization", LayerNormalizationOptions>;

struct GroupNormalizationOptions {
  int64_t groups = 32;  ///< -1 for one per channel.
  int64_t axis = -1;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<GroupNormalizationOptions> = std::tuple(
    &GroupNormalizationOptions::groups, &GroupNormalizationOptions::axis, &GroupNormalizationOptions::epsilon);

/// The statistics are over each group of channels of one sample, with all its spatial axes. Gamma and beta are per
/// channel.
///
///     GroupNormalization(8)
using GroupNormalization = BuiltinLayer<"GroupNormalization", GroupNormalizationOptions>;

}  // namespace tarn
