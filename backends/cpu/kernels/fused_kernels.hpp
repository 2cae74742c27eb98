// The float32 kernels that the cpu has for fused kinds. An overload here is all that `has_fused_kernel` looks for.
#pragma once

#include <tarn/ir/kinds.hpp>

namespace tarn::cpu {

void run_fused(const ir::Attention& kind, std::span<const In> in, std::span<const Out> out);
void run_fused(const ir::AttentionGradient& kind, std::span<const In> in, std::span<const Out> out);

}  // namespace tarn::cpu
