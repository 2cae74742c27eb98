#pragma once

// Layers that change images at random in training. A factor is a range, or one number f for the range from -f to f.
// `fill_mode` is "reflect", "constant", "wrap" or "nearest", and `interpolation` is "bilinear" or "nearest".

#include <tarn/layer.hpp>

namespace tarn {

struct RandomFlipOptions {
  std::string mode = "horizontal_and_vertical";  ///< Or "horizontal", or "vertical".
  std::optional<int64_t> seed{};
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomFlipOptions> = std::tuple(&RandomFlipOptions::mode);

using RandomFlip = BuiltinLayer<"RandomFlip", RandomFlipOptions>;

struct RandomCropOptions {
  int64_t height = 0;
  int64_t width = 0;
  std::optional<int64_t> seed{};
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomCropOptions> = std::tuple(&RandomCropOptions::height,
                                                                              &RandomCropOptions::width);

/// Outside training, and for images that are too small, it resizes the largest central window of that aspect ratio.
using RandomCrop = BuiltinLayer<"RandomCrop", RandomCropOptions>;

struct RandomTranslationOptions {
  Numbers height_factor{};  ///< As shares of the image; positive is down, and to the right.
  Numbers width_factor{};
  std::string fill_mode = "reflect";
  std::string interpolation = "bilinear";
  std::optional<int64_t> seed{};
  double fill_value = 0;
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomTranslationOptions> =
    std::tuple(&RandomTranslationOptions::height_factor, &RandomTranslationOptions::width_factor);

using RandomTranslation = BuiltinLayer<"RandomTranslation", RandomTranslationOptions>;

/// A positive factor zooms out. Without a `width_factor`, the aspect ratio is kept.
using RandomZoomOptions = RandomTranslationOptions;
using RandomZoom = BuiltinLayer<"RandomZoom", RandomZoomOptions>;

struct RandomRotationOptions {
  Numbers factor{};  ///< In whole turns; positive is counter-clockwise.
  std::string fill_mode = "reflect";
  std::string interpolation = "bilinear";
  std::optional<int64_t> seed{};
  double fill_value = 0;
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomRotationOptions> = std::tuple(&RandomRotationOptions::factor);

using RandomRotation = BuiltinLayer<"RandomRotation", RandomRotationOptions>;

struct RandomToneOptions {
  Numbers factor{};
  Numbers value_range{0.0, 255.0};  ///< Results are clipped to it.
  std::optional<int64_t> seed{};
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomToneOptions> = std::tuple(&RandomToneOptions::factor,
                                                                              &RandomToneOptions::value_range);

/// Scales each channel about its mean by 1 - lower to 1 + upper, for the factor {lower, upper} or f for both.
using RandomContrast = BuiltinLayer<"RandomContrast", RandomToneOptions>;
/// Adds the factor times the width of `value_range`.
using RandomBrightness = BuiltinLayer<"RandomBrightness", RandomToneOptions>;

}  // namespace tarn
