// More layers that change images at random in training, and keep their shape. <tarn/layers/augmentation.hpp> has the
// conventions. Where a factor cannot be negative, one number f stands for the range from 0 to f.
#pragma once

#include <tarn/layers/augmentation.hpp>

namespace tarn {

/// Blends each image with its grey version, which has the share `factor`.
///
///     RandomColorDegeneration(Numbers{0.0, 0.5})
using RandomColorDegeneration = BuiltinLayer<"RandomColorDegeneration", RandomToneOptions>;
/// Turns the hue either way, by `factor` half turns.
using RandomHue = BuiltinLayer<"RandomHue", RandomToneOptions>;
/// Multiplies the saturation by factor / (1 - factor), so 0.5 changes nothing.
using RandomSaturation = BuiltinLayer<"RandomSaturation", RandomToneOptions>;
/// A factor of 0 gives the smoothed image, 0.5 the image itself, and 1 a sharpened one.
using RandomSharpness = BuiltinLayer<"RandomSharpness", RandomToneOptions>;
/// Gives the top of `value_range` minus x, with the probability `factor`, which is 1 by default.
using RandomInvert = BuiltinLayer<"RandomInvert", RandomToneOptions>;
/// Keeps `factor` of 8 bits. A range excludes its upper end, and one number f stands for the range from 1 to f.
using RandomPosterization = BuiltinLayer<"RandomPosterization", RandomToneOptions>;

struct RandomGrayscaleOptions {
  double factor = 0.5;
  DataFormat data_format{};
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomGrayscaleOptions> = std::tuple(&RandomGrayscaleOptions::factor);

/// Makes an image grey with the probability `factor`.
///
///     RandomGrayscale(0.1)
using RandomGrayscale = BuiltinLayer<"RandomGrayscale", RandomGrayscaleOptions>;

struct RandomColorJitterOptions {
  Numbers value_range{0.0, 255.0};
  Numbers brightness_factor{};
  Numbers contrast_factor{};
  Numbers saturation_factor{};
  Numbers hue_factor{};
  std::optional<int64_t> seed{};
  DataFormat data_format{};
  std::string name{};
};

/// RandomBrightness, RandomContrast, RandomSaturation and RandomHue in that order, each if its factor is given.
///
///     RandomColorJitter({.brightness_factor = 0.2, .hue_factor = 0.1})
using RandomColorJitter = BuiltinLayer<"RandomColorJitter", RandomColorJitterOptions>;

struct SolarizationOptions {
  Numbers addition_factor = 0.0;
  Numbers threshold_factor = 0.0;
  Numbers value_range{0.0, 255.0};
  std::optional<int64_t> seed{};
  DataFormat data_format{};
  std::string name{};
};

/// Adds to each image, and inverts the values from a threshold on. Both are fractions of `value_range`.
using Solarization = BuiltinLayer<"Solarization", SolarizationOptions>;

struct AutoContrastOptions {
  Numbers value_range{0.0, 255.0};
  DataFormat data_format{};
  std::string name{};
};

/// Stretches each channel of each image over `value_range`, outside training too.
using AutoContrast = BuiltinLayer<"AutoContrast", AutoContrastOptions>;

struct RandomErasingOptions {
  Numbers factor = 1.0;       ///< The probability.
  Numbers scale{0.02, 0.33};  ///< The square of each side's share of the image.
  Numbers fill_value{};       ///< One number, or one for each channel. By default, noise.
  Numbers value_range{0.0, 255.0};
  std::optional<int64_t> seed{};
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomErasingOptions> = std::tuple(&RandomErasingOptions::factor);

/// Fills a rectangle of each image.
///
///     RandomErasing(0.5, {.fill_value = 0.0})
using RandomErasing = BuiltinLayer<"RandomErasing", RandomErasingOptions>;

struct RandomShearOptions {
  Numbers x_factor = 0.0;
  Numbers y_factor = 0.0;
  std::string interpolation = "bilinear";
  std::string fill_mode = "reflect";
  double fill_value = 0;
  DataFormat data_format{};
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomShearOptions> = std::tuple(&RandomShearOptions::x_factor,
                                                                               &RandomShearOptions::y_factor);

/// Shears each image either way about its top left corner: a pixel's column moves by x_factor times its row.
///
///     RandomShear(0.1, 0.1)
using RandomShear = BuiltinLayer<"RandomShear", RandomShearOptions>;

struct RandomGaussianBlurOptions {
  Numbers factor = 1.0;   ///< The probability.
  Sizes kernel_size = 3;  ///< Odd. A pair is the width and the height.
  Numbers sigma = 1.0;    ///< Drawn once for each axis, for the whole batch.
  Numbers value_range{0.0, 255.0};
  DataFormat data_format{};
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RandomGaussianBlurOptions> =
    std::tuple(&RandomGaussianBlurOptions::factor);

/// Blurs with zeros beyond the edges.
///
///     RandomGaussianBlur(0.5, {.kernel_size = 5})
using RandomGaussianBlur = BuiltinLayer<"RandomGaussianBlur", RandomGaussianBlurOptions>;

}  // namespace tarn
