// Convolution as a tiled product that gathers its patches on the fly. Without tensor cores, cuDNN's channels-last
// kernels are slow on few channels, and its deterministic filter gradients most of all.
#pragma once

#include <tarn/geometry.hpp>

#include "backends/cuda/context.hpp"

namespace tarn::cuda {

/// One group and set, at most 32 taps, and sizes of 31 bits.
bool can_tile(const ConvGeometry& g);

void tiled_conv(Context& context, const ConvGeometry& g, bool relu, const float* x, const float* kernel,
                const float* bias, float* y);
void tiled_input_gradient(Context& context, const ConvGeometry& g, const float* dy, const float* kernel, float* dx);
void tiled_filter_gradient(Context& context, const ConvGeometry& g, const float* x, const float* dy, float* dkernel);

}  // namespace tarn::cuda
