#pragma once

#include <tarn/tensor.hpp>

#include <optional>

#include "backends/support/arithmetic.hpp"

namespace tarn {

/// The option `noise_shape` with its free sizes filled in; by default the input's shape.
inline Shape noise_shape_for(const std::optional<Shape>& given, const Shape& input) {
  Shape noise = given.value_or(input);
  for (int axis = -noise.rank(); axis < 0; ++axis) {
    if (noise.rank() > input.rank() || (noise[axis] != 1 && !sizes_agree(noise[axis], input[axis]))) {
      fail("noise_shape {} does not broadcast to the input's shape {}", noise, input);
    }
    if (noise[axis] == unknown) noise[axis] = input[axis];
  }
  return noise;
}

/// Whether all samples get the same noise, which must then be the same on every rank.
inline bool shares_noise(const std::optional<Shape>& given, const Tensor& x) {
  return given && (given->rank() < x.rank() || (given->rank() > 0 && (*given)[0] == 1));
}

}  // namespace tarn
