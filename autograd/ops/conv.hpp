#pragma once

#include <tarn/ops/conv.hpp>

namespace tarn {

/// conv(x, kernel), plus an optional bias per filter, then ReLU if asked, all while the result is in registers.
Tensor conv_with_bias(const Tensor& x, const Tensor& kernel, const Tensor& bias, bool relu,
                      const ops::ConvolutionOptions& options);

}  // namespace tarn
