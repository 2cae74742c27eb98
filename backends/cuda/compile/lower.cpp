#include "backends/cuda/compile/passes.hpp"
#include "backends/cuda/kernels/fused_kernels.hpp"

namespace tarn::cuda {
namespace {

template <class Attributes>
concept HasFusedKernel = requires(Context& context, Attributes kind) {
  run_fused(context, kind, {}, {});
};

}  // namespace

void CudaBackend::lower(ir::Program& program) {
  ir::run_pass(program, "prepare convolutions", [this](ir::Program& same) { prepare_convolutions(same, *this); });
  ir::run_pass(program, "hoist constants", ir::hoist_constants);
  ir::run_pass(program, "pack kernels together", pack_kernels_together);
  ir::run_pass(program, "fuse expressions", fuse_expressions);
  ir::run_pass(program, "inline upstream gradients", inline_upstream_gradients);
  ir::run_pass(program, "gather small nodes", gather_small_nodes);
  if (switches_.has_side_branch) ir::run_pass(program, "branch filter gradients", branch_filter_gradients);
}

bool CudaBackend::has_fused_kernel(const ir::Kind& kind, DType dtype) const {
  const auto has_kernel = []<class Attributes>(const Attributes&) { return HasFusedKernel<Attributes>; };
  return dtype == DType::float32 && std::visit(has_kernel, kind);
}

void CudaBackend::run_fused_kernel(const ir::Kind& kind, std::span<const In> inputs, std::span<const Out> outputs) {
  const Context::Session session(context_);
  const auto run = [&]<class Attributes>(const Attributes& attributes) {
    if constexpr (HasFusedKernel<Attributes>) {
      run_fused(context_, attributes, inputs, outputs);
    } else {
      Backend::run_fused_kernel(kind, inputs, outputs);
    }
  };
  std::visit(run, kind);
}

}  // namespace tarn::cuda
