// The two kernels of batch normalization's gradient, for an upstream gradient that is never stored: they evaluate it as
// they go. The data are (rows, channels), where four lanes divide the channels, and the code is wide.
#pragma once

#include "backends/cuda/kernels/expression.hpp"

namespace tarn::cuda {

/// `in` and `out` are as for ir::BatchNormSums and ir::BatchNormGradient. The upstream among them is not read.
void batch_norm_sums_of(Context& context, const ExpressionCode& upstream, std::span<const In> in,
                        std::span<const Out> out);
void batch_norm_gradient_of(Context& context, const ExpressionCode& upstream, std::span<const In> in,
                            std::span<const Out> out);

}  // namespace tarn::cuda
