#pragma once

// Resizing and warping, made of gathers so that they are differentiable and run on any backend.

#include <tarn/ir/kinds.hpp>
#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

#include <algorithm>
#include <cstdlib>

namespace tarn {

enum class Interpolation { nearest, bilinear, bicubic, lanczos3, lanczos5 };
Interpolation interpolation_named(const std::string& name);

/// With pixel centres at half-integers. `antialias` widens the kernel when the axis shrinks.
Tensor resize_axis(const Tensor& x, int axis, int64_t size, Interpolation interpolation, bool antialias);

/// Keys's cubic filter, whose slope at a distance of 1 is `a`. Pillow and Keras have the default.
inline double keys_cubic(double distance, double a = -0.5) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// The element at a place outside an axis of at least 2, which is mirrored about its first and last elements.
inline int64_t mirrored_place(int64_t place, int64_t size) {
  const int64_t period = 2 * (size - 1);
  const int64_t phase = std::abs(place) % period;
  return std::min(phase, period - phase);
}

/// Output j is the sum over t of weights[j * taps + t] times the input at sources[j * taps + t].
struct ResampleTable {
  int64_t size = 0;
  int64_t taps = 0;
  std::vector<int64_t> sources{};
  std::vector<double> weights{};
};

/// Integers give floats, unless there is one tap.
Tensor resample_axis(const Tensor& x, int axis, const ResampleTable& table);

/// A batch of images in either data format.
struct Images {
  Tensor values;
  int height_axis;
  int width_axis;

  /// Checks for four axes.
  Images(Tensor x, const DataFormat& format);
  int64_t count() const { return values.shape()[0]; }
  int64_t height() const { return values.shape()[height_axis]; }
  int64_t width() const { return values.shape()[width_axis]; }
  int channel_axis() const { return height_axis == 1 ? 3 : 1; }
  int64_t channels() const { return values.shape()[channel_axis()]; }
  bool has_known_size() const { return height() != unknown && width() != unknown; }

  Images holding(Tensor other) const;
  Images central_window(int64_t rows, int64_t columns) const;
  /// The largest central window in the ratio of `rows` to `columns`.
  Images cropped_to_ratio(int64_t rows, int64_t columns) const;
  Images padded_to_ratio(int64_t rows, int64_t columns, double value) const;
  Tensor resized(int64_t rows, int64_t columns, Interpolation interpolation = Interpolation::bilinear,
                 bool antialias = false) const;
};

using Sampling = ir::Warp;

/// Output pixel (i, j) reads the input at (rows, columns)[sample, i, j]. Both broadcast to (count, height, width).
Tensor sample_images(const Images& images, const Tensor& rows, const Tensor& columns, const Sampling& sampling);

}  // namespace tarn
