// The float32 kernels that a GPU has for fused kinds. An overload here is all that `has_fused_kernel` looks for.
#pragma once

#include <tarn/ir/kinds.hpp>

#include "backends/cuda/runtime/context.hpp"

namespace tarn::cuda {

void run_fused(Context& context, const ir::Attention& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::AttentionGradient& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::CrossEntropy& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::CrossEntropyGradient& kind, std::span<const In> in,
               std::span<const Out> out);
void run_fused(Context& context, const ir::LargestMagnitudes& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::Resample& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::SampleNorm& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::SampleNormGradient& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::Warp& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(Context& context, const ir::WarpGradient& kind, std::span<const In> in, std::span<const Out> out);

}  // namespace tarn::cuda
