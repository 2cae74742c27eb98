// Random changes to one image of floats.
#pragma once

#include <tarn/tasks.hpp>

#include "framework/data/augment/sample_random.hpp"

namespace tarn {

/// Element (y, x, c) of a sample lies at y * row_step + x * pixel_step + c * channel_step.
struct ImageLayout {
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  int64_t row_step = 1;
  int64_t pixel_step = 1;
  int64_t channel_step = 1;

  /// From a sample's shape of two or three axes.
  ImageLayout(const Shape& sample, bool has_channels_first);
  int64_t size() const { return height * width * channels; }
};

/// Where each point of a result comes from. Points are measured from the centre, in shares of the width and of the
/// height, so that one warp serves an image and a mask of another size.
struct Warp {
  double x_by_x = 1;
  double x_by_y = 0;
  double x_shift = 0;
  double y_by_x = 0;
  double y_by_y = 1;
  double y_shift = 0;

  static Warp drawn(const AugmentOptions& options, const ImageLayout& image, SampleRandom& random);
  /// Outside the image lies its mirror image, so no new value or label arises.
  void apply(const ImageLayout& layout, bool interpolates, const float* from, float* to) const;
};

/// A rectangle, in shares of the width and of the height.
struct Patch {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  /// Anywhere inside the image. `stretch` is its shape, relative to the image's.
  static Patch drawn(double area, double stretch, SampleRandom& random);
  /// to[i] = value(i) for each element in it. Gives the share of the pixels that those are.
  double paint(const ImageLayout& layout, float* to, const std::function<float(int64_t)>& value) const;
};

/// With `has_bytes`, values stay from 0 to 255.
void change_color(const ImageLayout& layout, double strength, bool has_bytes, SampleRandom& random, float* image);
void erase_patch(const ImageLayout& layout, SampleRandom& random, float* image);

}  // namespace tarn
