#include "backends/cuda/cuda_backend.hpp"

#include <tarn/plugin.hpp>

namespace tarn::cuda {

std::string CudaBackend::name() const {
  return context_.index() == 0 ? TARN_CUDA_NAME : TARN_CUDA_NAME ":" + std::to_string(context_.index());
}

void* CudaBackend::allocate(int64_t bytes) {
  const Context::Session session(context_);
  return context_.allocate(bytes);
}

void CudaBackend::release(void* data, int64_t /*bytes*/) noexcept { context_.release(data); }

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

}  // namespace tarn::cuda

TARN_BACKEND_PLUGIN([](int number) { return std::make_unique<tarn::cuda::CudaBackend>(number); })
