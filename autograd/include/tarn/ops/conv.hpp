#pragma once

// Convolution over 1 to 3 spatial axes. A kernel is (taps..., channels / groups, filters) in both data formats, and is
// not flipped. Axes before the spatial and channel axes are batch axes.

#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

namespace tarn::ops {

/// A size is one number, or one for each spatial axis. With `groups`, each run of filters sees its own run of channels.
struct ConvolutionOptions {
  Sizes strides = 1;
  Padding padding{};
  DataFormat data_format{};
  Sizes dilation_rate = 1;
  int64_t groups = 1;
};

/// y[n, p, f] = sum over taps t and channels c of x[n, p * stride + t * dilation - padding, c] * kernel[t, c, f].
Tensor conv(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options = {});
/// The gradients of sum(conv(x, kernel) * upstream), given the shape of the operand they belong to.
Tensor conv_input_gradient(const Tensor& upstream, const Tensor& kernel, const Shape& input_shape,
                           const ConvolutionOptions& options = {});
Tensor conv_filter_gradient(const Tensor& x, const Tensor& upstream, const Shape& kernel_shape,
                            const ConvolutionOptions& options = {});

}  // namespace tarn::ops
