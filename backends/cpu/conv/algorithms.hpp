// The algorithms that `plan_conv` and its two siblings choose from.
#pragma once

#include "backends/cpu/conv/conv_plan.hpp"
#include "backends/cpu/conv/winograd_tiles.hpp"

namespace tarn::cpu {

/// For any convolution. The input gradient scatters into the image.
std::unique_ptr<ConvPlan> direct_conv(const ConvRequest& request);
std::unique_ptr<ConvPlan> direct_input_gradient(const ConvRequest& request);
std::unique_ptr<FilterPlan> direct_filter_gradient(const ConvGeometry& g);

/// The same for one group whose weights are large or whose samples are small: all samples form one matrix product.
std::unique_ptr<ConvPlan> batched_conv(const ConvRequest& request);
std::unique_ptr<ConvPlan> batched_input_gradient(const ConvRequest& request);
std::unique_ptr<FilterPlan> batched_filter_gradient(const ConvGeometry& g);

/// For one filter per channel.
std::unique_ptr<ConvPlan> depthwise_conv(const ConvGeometry& g, bool is_backward);
std::unique_ptr<FilterPlan> depthwise_filter_gradient(const ConvGeometry& g);

/// For so few filters, in one group, that vectors must run along the channels.
std::unique_ptr<ConvPlan> narrow_conv(const ConvRequest& request);
std::unique_ptr<FilterPlan> narrow_filter_gradient(const ConvGeometry& g);

/// For one group at stride 1, with the taps that `kernels` has, and none in depth.
std::unique_ptr<ConvPlan> winograd_conv(const ConvRequest& request, const TileKernels& kernels);
std::unique_ptr<FilterPlan> winograd_filter_gradient(const ConvGeometry& g, const TileKernels& kernels);

}  // namespace tarn::cpu
