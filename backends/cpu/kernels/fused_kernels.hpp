// The float32 kernels that the cpu has for fused kinds. An overload here is all that `has_fused_kernel` looks for.
#pragma once

#include <tarn/ir/kinds.hpp>

namespace tarn::cpu {

void run_fused(const ir::Attention& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::AttentionGradient& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::CrossEntropy& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::CrossEntropyGradient& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::LargestMagnitudes& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::Recurrence& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::RecurrenceGradient& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::Resample& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::SampleNorm& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::SampleNormGradient& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::Warp& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::WarpGradient& kind, std::span<const In> in, std::span<const Out> out);

}  // namespace tarn::cpu
