#pragma once

#include <tarn/ir/windows.hpp>
#include <tarn/ops/conv.hpp>

namespace tarn {

/// conv(x, kernel), plus an optional bias per filter, then ReLU if asked, all while the result is in registers.
Tensor conv_with_bias(const Tensor& x, const Tensor& kernel, const Tensor& bias, bool relu,
                      const ops::ConvolutionOptions& options);

/// The two gradients of a channels-last convolution.
Tensor gradient_of_input(const ConvSpec& spec, const Tensor& upstream, const Tensor& kernel, const Shape& input_shape);
Tensor gradient_of_filter(const ConvSpec& spec, const Tensor& x, const Tensor& upstream, const Shape& kernel_shape);

}  // namespace tarn
