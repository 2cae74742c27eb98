#pragma once

// Convolution with one filter per channel, vectorised across channels. Each call serves one set of weights.

#include <tarn/geometry.hpp>

namespace tarn::cpu {

inline bool is_depthwise(const ConvGeometry& g) {
  return g.groups > 1 && g.groups == g.channels && g.groups == g.filters;
}

void depthwise_conv(const ConvGeometry& g, bool with_relu, const float* x, const float* kernel, const float* bias,
                    float* y);
void depthwise_input_gradient(const ConvGeometry& g, const float* dy, const float* kernel, float* dx);
void depthwise_filter_gradient(const ConvGeometry& g, const float* x, const float* dy, float* dkernel);

}  // namespace tarn::cpu
