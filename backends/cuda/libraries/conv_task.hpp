#pragma once

#include <tarn/geometry.hpp>

namespace tarn::cuda {

enum class Pass { forward, input_gradient, filter_gradient };

/// One pass of a float32 convolution.
struct ConvTask {
  ConvGeometry g;
  Pass pass = Pass::forward;
  bool has_bias = false;  ///< These two are for the forward pass.
  bool relu = false;
  bool must_be_direct = false;  ///< Rules out Winograd's algorithm and the FFT.
};

/// By their places in the forward pass. A pass writes one of x, kernel and y, and reads the others.
struct ConvArrays {
  const void* x = nullptr;
  const void* kernel = nullptr;
  const void* y = nullptr;
  const void* bias = nullptr;
};

/// The positions from a window's first tap to its last.
inline int64_t extent_of(const ConvAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

}  // namespace tarn::cuda
