#pragma once

// Layers that add noise in training, and pass their input on otherwise.

#include <tarn/layer.hpp>

namespace tarn {

struct DropoutOptions {
  double rate = 0.5;
  std::optional<Shape> noise_shape{};  ///< The mask's shape; `unknown` takes the input's size.
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<DropoutOptions> = std::tuple(&DropoutOptions::rate);

/// Zeros each element with probability `rate`, and divides the others by 1 - rate, which keeps the mean.
///
///     Dropout(0.5)
using Dropout = BuiltinLayer<"Dropout", DropoutOptions>;

struct SpatialDropoutOptions {
  double rate = 0.5;
  DataFormat data_format{};
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<SpatialDropoutOptions> = std::tuple(&SpatialDropoutOptions::rate);

/// Dropout of whole channels of (batch, spatial..., channels).
///
///     SpatialDropout2D(0.1)
using SpatialDropout1D = BuiltinLayer<"SpatialDropout1D", SpatialDropoutOptions>;
using SpatialDropout2D = BuiltinLayer<"SpatialDropout2D", SpatialDropoutOptions>;
using SpatialDropout3D = BuiltinLayer<"SpatialDropout3D", SpatialDropoutOptions>;

struct GaussianNoiseOptions {
  double stddev = 0;
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<GaussianNoiseOptions> = std::tuple(&GaussianNoiseOptions::stddev);

/// y = x + stddev * a standard normal number for each element.
///
///     GaussianNoise(0.1)
using GaussianNoise = BuiltinLayer<"GaussianNoise", GaussianNoiseOptions>;

}  // namespace tarn
