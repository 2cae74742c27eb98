// The passes and the fused kernels that the cpu backend adds to those that all backends get.

#include <tarn/ir/rewriter.hpp>

#include "backends/core/host_backend.hpp"
#include "backends/cpu/compile/passes.hpp"
#include "backends/cpu/kernels/fused_kernels.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"

namespace tarn {

std::unique_ptr<Backend> make_host_backend() { return std::make_unique<cpu::CpuBackend>(); }

namespace cpu {
namespace {

template <class Attributes>
concept HasFusedKernel = requires(Attributes kind) {
  run_fused(kind, {}, {});
};

}  // namespace

void CpuBackend::lower(ir::Program& program) {
  ir::run_pass(program, "make updates sparse", make_updates_sparse);
  // The first time tells which weights are fixed. The second keeps their packing out of the loops.
  ir::run_pass(program, "hoist constants", ir::hoist_constants);
  ir::run_pass(program, "prepare products", prepare_products);
  ir::run_pass(program, "hoist constants", ir::hoist_constants);
  ir::run_pass(program, "fuse expressions", fuse_expressions);
  ir::run_pass(program, "join epilogues", join_epilogues);
  ir::run_pass(program, "keep data on its core", keep_data_on_its_core);
  ir::run_pass(program, "loop over samples", loop_over_samples);
}

bool CpuBackend::has_fused_kernel(const ir::Kind& kind, DType dtype) const {
  const auto has_kernel = []<class Attributes>(const Attributes&) { return HasFusedKernel<Attributes>; };
  return dtype == DType::float32 && std::visit(has_kernel, kind);
}

void CpuBackend::run_fused_kernel(const ir::Kind& kind, std::span<const In> inputs, std::span<const Out> outputs) {
  const auto run = [&]<class Attributes>(const Attributes& attributes) {
    if constexpr (HasFusedKernel<Attributes>) {
      run_fused(attributes, inputs, outputs);
    } else {
      Backend::run_fused_kernel(kind, inputs, outputs);
    }
  };
  std::visit(run, kind);
}

}  // namespace cpu
}  // namespace tarn
