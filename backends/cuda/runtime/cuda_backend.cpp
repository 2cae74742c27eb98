#include "backends/cuda/runtime/cuda_backend.hpp"

#include <tarn/plugin.hpp>

#include <cstdio>

namespace tarn::cuda {

CudaBackend::CudaBackend(int index)
    : switches_(Switches::from_environment()),
      context_(index),
      name_(index == default_gpu() ? TARN_CUDA_NAME : TARN_CUDA_NAME ":" + std::to_string(index)),
      precision_(switches_.starts_with_tf32 ? MatmulPrecision::tf32 : MatmulPrecision::float32) {
  if (!switches_.packs_kernels) warn("TARN_CUDA_KERNEL_LAYOUT=keras is an experiment, and may give wrong results");
}

std::string CudaBackend::description() const {
  return context_.gpu().description() + (precision() == MatmulPrecision::tf32 ? ", TF32 on" : ", TF32 off");
}

void* CudaBackend::allocate(int64_t bytes) {
  const Context::Session session(context_);
  return context_.allocate(bytes);
}

void CudaBackend::release(void* data, int64_t bytes) noexcept { context_.release(data, bytes); }

void CudaBackend::upload(const void* host, void* data, int64_t bytes) {
  const Context::Session session(context_);
  context_.upload(host, data, bytes);
}

void CudaBackend::download(const void* data, void* host, int64_t bytes) {
  const Context::Session session(context_);
  context_.download(data, host, bytes);
}

void CudaBackend::synchronize() {
  const Context::Session session(context_);
  context_.synchronize();
}

std::function<void()> CudaBackend::record(const std::function<void()>& work) {
  const Context::Session session(context_);
  return context_.record(work);
}

std::optional<int64_t> CudaBackend::free_memory() {
  const Context::Session session(context_);
  return DeviceMemory::free_bytes();
}

std::optional<int64_t> CudaBackend::launch_count() {
  const Context::Session session(context_);
  return context_.launch_count();
}

void CudaBackend::warn(const std::string& message) {
  if (known_warnings_.insert(message).second) std::fprintf(stderr, "tarn: warning: %s\n", message.c_str());
}

}  // namespace tarn::cuda

extern "C" int tarn_default_gpu() { return tarn::cuda::default_gpu(); }
TARN_BACKEND_PLUGIN([](int number) { return std::make_unique<tarn::cuda::CudaBackend>(number); })
