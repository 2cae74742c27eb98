#pragma once

#include <tarn/backend.hpp>

#include <atomic>
#include <set>

#include "backends/cuda/runtime/context.hpp"
#include "backends/cuda/runtime/switches.hpp"

namespace tarn::cuda {

class Blas;
class Dnn;

/// Arithmetic is in float32. Moving elements, elementwise kernels and reductions take every type.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index);

  std::string name() const override { return name_; }
  std::string description() const override;

  bool uses_host_memory() const override { return false; }
  void* allocate(int64_t bytes) override;
  void release(void* data, int64_t bytes) noexcept override;
  void upload(const void* host, void* data, int64_t bytes) override;
  void download(const void* data, void* host, int64_t bytes) override;
  void synchronize() override;
  std::function<void()> record(const std::function<void()>& work) override;

#include "backends/core/kernel_overrides.inc"

  void lower(ir::Program& program) override;
  bool has_fused_kernel(const ir::Kind& kind, DType dtype) const override;
  void run_fused_kernel(const ir::Kind& kind, std::span<const In> inputs, std::span<const Out> outputs) override;

  void transfer(std::span<const Transfer> transfers) override;
  std::optional<int64_t> total_memory() const override { return context_.gpu().memory_bytes(); }
  std::optional<int64_t> free_memory() override;
  MatmulPrecision precision() const override { return precision_; }
  void set_precision(MatmulPrecision precision) override { precision_ = precision; }
  std::optional<int64_t> launch_count() override;

  Context& context() { return context_; }
  const Switches& switches() const { return switches_; }
  /// `matmul` on floats.
  void multiply(const MatmulGeometry& g, const float* a, const float* b, float* y);
  /// These two need a Session. Each warning goes to standard error, once.
  Dnn& dnn();
  void warn(const std::string& message);

 private:
  Switches switches_;
  Context context_;
  std::string name_;
  std::atomic<MatmulPrecision> precision_;
  std::set<std::string> known_warnings_;
  std::shared_ptr<Blas> blas_;  ///< These two take a while to start, so they wait for their first use.
  std::shared_ptr<Dnn> dnn_;
};

}  // namespace tarn::cuda
