#pragma once

#include <tarn/backend.hpp>

#include "backends/cuda/context.hpp"

namespace tarn::cuda {

class Blas;
class Dnn;

/// Arithmetic is in float32. Moving elements, elementwise kernels and reductions take every type.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) : context_(index) {}

  std::string name() const override;
  std::string description() const override { return context_.description(); }

  bool uses_host_memory() const override { return false; }
  void* allocate(int64_t bytes) override;
  void release(void* data, int64_t bytes) noexcept override;
  void upload(const void* host, void* data, int64_t bytes) override;
  void download(const void* data, void* host, int64_t bytes) override;
  void synchronize() override;
  std::function<void()> record(const std::function<void()>& work) override;

#include "backends/core/kernel_overrides.inc"

 private:
  Dnn& dnn();

  Context context_;
  std::shared_ptr<Blas> blas_;  ///< These two take a while to start, so they wait for their first use.
  std::shared_ptr<Dnn> dnn_;
};

}  // namespace tarn::cuda
