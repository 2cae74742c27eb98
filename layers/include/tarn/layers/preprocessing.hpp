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

/// x * scale + offset.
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

/// An image that is too small is cropped to the aspect ratio and resized.
using CenterCrop = BuiltinLayer<"CenterCrop", CenterCropOptions>;

}  // namespace tarn
