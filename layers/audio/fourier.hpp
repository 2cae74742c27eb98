// The short-time Fourier transform as a convolution, which has gradients, runs on every device and exports to ONNX.
#pragma once

#include <tarn/tensor.hpp>

#include <optional>
#include <string>

namespace tarn {

/// The transform's kernels grow with the square of its length.
inline constexpr int64_t longest_transform = 16384;

/// A periodic window is a symmetric one that is longer by one element, without its last. No name gives ones.
std::vector<double> window_named(const std::optional<std::string>& name, int64_t length, bool is_periodic);

enum class ComplexPart { real, imaginary };

/// (taps, 1, length / 2 + 1), on the host: one part of window[t] * exp(-2 pi i t f / length).
Tensor fourier_kernel(const std::vector<double>& window, int64_t length, ComplexPart part, DType dtype);

}  // namespace tarn
