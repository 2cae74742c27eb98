#pragma once

#include <tarn/backend.hpp>

namespace tarn::cpu {

/// SIMD kernels for float32, on OpenMP threads. Arithmetic on float64 goes to the reference.
class CpuBackend final : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  std::string description() const override;
  void* allocate(int64_t bytes) override;
  void release(void* data, int64_t bytes) noexcept override;

  void lower(ir::Program& program) override;
  bool has_fused_kernel(const ir::Kind& kind, DType dtype) const override;
  void run_fused_kernel(const ir::Kind& kind, std::span<const In> inputs, std::span<const Out> outputs) override;

#include "backends/core/kernel_overrides.inc"
};

}  // namespace tarn::cpu
