// Moves the pixels of one row into a folded image, and sums them back out of it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tarn::cpu {

/// Each `phases` sources go side by side, and each such group starts `pitch` floats after the last.
struct PixelCopy {
  const float* line;                 ///< Null for a row of the padding.
  std::span<const int64_t> sources;  ///< Positions in the line, or negative for zeros.
  int64_t channels;
  int64_t phases;
  int64_t pitch;
};
void copy_pixels(const PixelCopy& copy, float* to);

/// Pixel i is the bias plus the pixel at each of `offsets[i]` in each line.
struct PixelSum {
  std::span<const float* const> lines;
  std::span<const std::vector<int64_t>> offsets;
  int64_t channels;
  const float* bias;
  bool relu;
};
void sum_pixels(const PixelSum& sum, float* to);

}  // namespace tarn::cpu
