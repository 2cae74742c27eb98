// tarn's own convolution kernels, for what cuDNN does badly or not at all: depthwise convolution, one set of weights
// per sample, and the float32 filter gradient of a narrow layer.
#pragma once

#include <tarn/geometry.hpp>

#include "backends/cuda/runtime/context.hpp"

namespace tarn::cuda {

void direct_conv(Context& context, const ConvGeometry& g, bool relu, const float* x, const float* kernel,
                 const float* bias, float* y);
void direct_input_gradient(Context& context, const ConvGeometry& g, const float* dy, const float* kernel, float* dx);
void direct_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel);

/// For one set of weights and one group. The pixels are split among blocks, whose sums are then added in a fixed order.
void split_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel);

/// In place, on `count` values. `bias` is optional.
void add_bias(Context& context, int64_t count, int64_t filters, const float* bias, bool relu, float* y);

}  // namespace tarn::cuda
