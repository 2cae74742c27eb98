#pragma once

// Layers that change images at random in training. All but RandomCrop keep the shape, which is
// (batch, height, width, channels) unless the data format says otherwise.
// A factor is a range, or one number f for the range from -f to f.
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

/// Mirrors each image with probability 1/2 along each axis of `mode`.
///
///     RandomFlip("horizontal")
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

/// Crops to (batch, height, width, channels), with one random window for the whole batch. Outside training, and for
/// images that are too small, it resizes the largest central window of that aspect ratio.
///
///     RandomCrop(224, 224)
using RandomCrop = BuiltinLayer<"RandomCrop", RandomCropOptions>;

struct RandomTranslationOptions {
  Numbers height_factor{};  ///< As fractions of the image; positive is down, and to the right.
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

/// Shifts each image by a factor of its height and of its width.
///
///     RandomTranslation(0.1, 0.1)
using RandomTranslation = BuiltinLayer<"RandomTranslation", RandomTranslationOptions>;

/// A positive factor zooms out. Without a `width_factor`, the aspect ratio is kept.
using RandomZoomOptions = RandomTranslationOptions;
/// Scales each image about its center by 1 / (1 + factor).
///
///     RandomZoom(0.2)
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

/// Rotates each image about its center.
///
///     RandomRotation(0.1)  // Up to 36 degrees either way.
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

/// y = (x - mean) * c + mean, with the mean of each channel of each image. c is from 1 - lower to 1 + upper, for the
/// factor {lower, upper}, or f for both.
///
///     RandomContrast(0.2, {0, 1})
using RandomContrast = BuiltinLayer<"RandomContrast", RandomToneOptions>;
/// y = x + factor * the width of `value_range`.
///
///     RandomBrightness(0.2, {0, 1})
using RandomBrightness = BuiltinLayer<"RandomBrightness", RandomToneOptions>;

}  // namespace tarn
