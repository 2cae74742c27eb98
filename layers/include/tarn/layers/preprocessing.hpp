#pragma once

#include <tarn/layer.hpp>

namespace tarn {

/// A list broadcasts along the last axis.
struct RescalingOptions {
  Numbers scale = 1;
  Numbers offset = 0;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RescalingOptions> = std::tuple(&RescalingOptions::scale,
                                                                             &RescalingOptions::offset);

/// y = x * scale + offset.
///
///     Rescaling(1.0 / 255)
using Rescaling = BuiltinLayer<"Rescaling", RescalingOptions>;

struct NormalizationOptions {
  std::vector<int64_t> axis{-1};  ///< The axes that have statistics of their own.
  Numbers mean{};                 ///< Without these two, the statistics are weights, which `adapt` sets.
  Numbers variance{};
  bool invert = false;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<NormalizationOptions> = std::tuple(&NormalizationOptions::axis);

/// y = (x - mean) / sqrt(variance), or its inverse with `invert`. Training does not change the statistics.
///
///     const Normalization normalization;
///     adapt(normalization, features);
using Normalization = BuiltinLayer<"Normalization", NormalizationOptions>;

/// Sets a Normalization layer's statistics to those of `data`.
void adapt(const Layer& normalization, const Tensor& data);

struct ResizingOptions {
  int64_t height = 0;
  int64_t width = 0;
  std::string interpolation = "bilinear";  ///< Or "nearest", "bicubic", "lanczos3" or "lanczos5".
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
  bool antialias = false;
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ResizingOptions> = std::tuple(&ResizingOptions::height,
                                                                            &ResizingOptions::width,
                                                                            &ResizingOptions::interpolation);

/// Resizes images to (batch, height, width, channels).
///
///     Resizing(224, 224, "bicubic")
using Resizing = BuiltinLayer<"Resizing", ResizingOptions>;

struct CenterCropOptions {
  int64_t height = 0;
  int64_t width = 0;
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<CenterCropOptions> = std::tuple(&CenterCropOptions::height,
                                                                              &CenterCropOptions::width);

/// The central (batch, height, width, channels). An image that is too small is cropped to the aspect ratio and resized.
///
///     CenterCrop(224, 224)
using CenterCrop = BuiltinLayer<"CenterCrop", CenterCropOptions>;

}  // namespace tarn
