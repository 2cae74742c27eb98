// Layers that keep the size of activations in check.
#pragma once

#include <tarn/layers/dropout.hpp>

namespace tarn {

struct RMSNormalizationOptions {
  Sizes axis = -1;
  double epsilon = 1e-6;
  std::string name{};
};

/// y = x / sqrt(mean(x^2) + epsilon) * scale, with the mean along `axis`.
using RMSNormalization = BuiltinLayer<"RMSNormalization", RMSNormalizationOptions>;

struct UnitNormalizationOptions {
  Sizes axis = -1;
  std::string name{};
};

/// Scales x to a length of 1 along `axis`. Zeros stay zeros.
using UnitNormalization = BuiltinLayer<"UnitNormalization", UnitNormalizationOptions>;

struct ActivityRegularizationOptions {
  double l1 = 0;
  double l2 = 0;
  std::string name{};
};

/// Passes x on, and adds (l1 * sum |x| + l2 * sum x^2) / batch size to the loss.
///
///     ActivityRegularization({.l1 = 1e-4})
using ActivityRegularization = BuiltinLayer<"ActivityRegularization", ActivityRegularizationOptions>;

struct GaussianDropoutOptions {
  double rate = 0.5;
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<GaussianDropoutOptions> = std::tuple(&GaussianDropoutOptions::rate);

/// In training, multiplies each element by a normal number with mean 1 and variance rate / (1 - rate).
///
///     GaussianDropout(0.2)
using GaussianDropout = BuiltinLayer<"GaussianDropout", GaussianDropoutOptions>;

/// Dropout for SELU: it sets elements to SELU's lowest value, and then restores a mean of 0 and a variance of 1.
///
///     AlphaDropout(0.1)
using AlphaDropout = BuiltinLayer<"AlphaDropout", DropoutOptions>;

}  // namespace tarn
