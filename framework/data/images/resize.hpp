// Images as arrays of 8-bit or 16-bit values, and the ways to give them another size.
#pragma once

#include <tarn/dataset.hpp>

#include "backends/core/buffer.hpp"

namespace tarn {

/// (height, width, channels), row after row.
template <class Value>
struct Raster {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  std::vector<Value> pixels{};

  const Value* at(int64_t y, int64_t x) const { return &pixels[(y * width + x) * channels]; }

  /// value(y, x, channel) for each element of a new image.
  template <class Function>
  static Raster drawn(int64_t height, int64_t width, int64_t channels, const Function& value) {
    Raster result{height, width, channels,
                  std::vector<Value>(checked_bytes({{height, width, channels}, DType::uint8}))};
    Value* next = result.pixels.data();
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) {
        for (int64_t c = 0; c < channels; ++c) *next++ = value(y, x, c);
      }
    }
    return result;
  }
};

void check_resizing(const ImageOptions& options);

/// In the size of `options`, by their fit and interpolation. Padding is `background`.
template <class Value>
Raster<Value> fitted_raster(const Raster<Value>& from, const ImageOptions& options, Value background);

/// The reverse, for a model's output on an image that had this height and width. What cropping took off is 0.
Raster<uint8_t> unfitted_raster(const Raster<uint8_t>& from, const ImageOptions& options, int64_t height,
                                int64_t width);

}  // namespace tarn
