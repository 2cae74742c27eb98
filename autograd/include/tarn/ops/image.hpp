// Ops on images.
#pragma once

#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

#include <string>

namespace tarn::ops {

/// The options of Keras's `ops.image.resize`.
struct ResizeOptions {
  std::string interpolation = "bilinear";  ///< Or "nearest", "bicubic", "lanczos3" or "lanczos5".
  bool antialias = false;             ///< Widens the filter along an axis that shrinks, so that every pixel counts.
  bool crop_to_aspect_ratio = false;  ///< First takes the largest central window in the ratio of `size`.
  bool pad_to_aspect_ratio = false;   ///< First pads both sides with `fill_value`, up to that ratio.
  double fill_value = 0;
  DataFormat data_format{};
};

/// Resamples (height, width, channels), or a batch of such, to `size`, which is {height, width} or one number for both.
/// Pixel centres lie at half-integers. Integers give float32, except with "nearest".
Tensor resize(const Tensor& images, const Sizes& size, const ResizeOptions& options = {});

}  // namespace tarn::ops
