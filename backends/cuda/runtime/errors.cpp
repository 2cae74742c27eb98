#include "backends/cuda/runtime/errors.hpp"

#include "backends/support/fail.hpp"

namespace tarn::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  if (status == cudaErrorMemoryAllocation) fail_for_lack_of_memory(call);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion) {
    fail("{} failed: this build has no code that the GPU can run; add its architecture to TARN_CUDA_ARCHITECTURES",
         call);
  }
  fail("{} failed: {}", call, cudaGetErrorString(status));
}

void fail_for_lack_of_memory(const char* what) {
  fail("the GPU is out of memory in {}; use a smaller batch, or end other programs that use it", what);
}

int narrow(int64_t size, const char* what) {
  if (size > INT32_MAX) fail("{} is {}, and the CUDA backend takes at most {}", what, size, INT32_MAX);
  return static_cast<int>(size);
}

}  // namespace tarn::cuda
