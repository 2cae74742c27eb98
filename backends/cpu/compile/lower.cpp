// The passes and the fused kernels that the cpu backend adds to those that all backends get.

#include <tarn/ir/rewriter.hpp>

#include "backends/core/host_backend.hpp"
#include "backends/cpu/compile/passes.hpp"
#include "backends/cpu/kernels/attention.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"

namespace tarn {

std::unique_ptr<Backend> make_host_backend() { return std::make_unique<cpu::CpuBackend>(); }

namespace cpu {
namespace {

/// One overload for each fused kind that the cpu has a float32 kernel for.
struct FusedKernels {
  std::span<const In> in;
  std::span<const Out> out;

  void run(const ir::Attention& kind) const {
    attention(problem_of(kind), out[ir::Attention::attended], out[ir::Attention::log_totals]);
  }

  void run(const ir::AttentionGradient& kind) const {
    using Gradient = ir::AttentionGradient;
    attention_gradient(problem_of(kind.attention), in[Gradient::attended], in[Gradient::log_totals],
                       in[Gradient::upstream], out);
  }

  AttentionProblem problem_of(const ir::Attention& kind) const {
    return {.query = in[ir::Attention::query],
            .key = in[ir::Attention::key],
            .value = in[ir::Attention::value],
            .bias = kind.has_bias ? in[ir::Attention::bias] : In(),
            .mask = kind.has_mask ? in[ir::Attention::mask] : In(),
            .scale = static_cast<float>(kind.scale),
            .cap = static_cast<float>(kind.soft_cap.value_or(0)),
            .is_causal = kind.is_causal};
  }
};

template <class Attributes>
concept HasFusedKernel = requires(FusedKernels kernels, Attributes kind) {
  kernels.run(kind);
};

}  // namespace

void CpuBackend::lower(ir::Program& program) {
  ir::run_pass(program, "prepare convolutions", prepare_convolutions);
  // Packing that is hoisted stays out of the loops.
  ir::run_pass(program, "hoist constants", ir::hoist_constants);
  ir::run_pass(program, "loop over samples", loop_over_samples);
}

bool CpuBackend::has_fused_kernel(const ir::Kind& kind, DType dtype) const {
  const auto has_kernel = []<class Attributes>(const Attributes&) { return HasFusedKernel<Attributes>; };
  return dtype == DType::float32 && std::visit(has_kernel, kind);
}

void CpuBackend::run_fused_kernel(const ir::Kind& kind, std::span<const In> inputs, std::span<const Out> outputs) {
  const auto run = [&]<class Attributes>(const Attributes& attributes) {
    if constexpr (HasFusedKernel<Attributes>) {
      FusedKernels{inputs, outputs}.run(attributes);
    } else {
      Backend::run_fused_kernel(kind, inputs, outputs);
    }
  };
  std::visit(run, kind);
}

}  // namespace cpu
}  // namespace tarn
