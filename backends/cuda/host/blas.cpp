// Stands in for cuBLAS: column-major matrices, and its checks of the leading dimensions.

#include <cublas_v2.h>

#include "backends/cuda/host/stream.hpp"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an invalid argument"; }
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream(cublasHandle_t /*handle*/, cudaStream_t /*stream*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetWorkspace(cublasHandle_t /*handle*/, void* workspace, size_t /*bytes*/) {
  static void* volatile kept = nullptr;
  kept = workspace;
  return reinterpret_cast<uintptr_t>(kept) % 256 == 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t /*handle*/, cublasOperation_t a_op, cublasOperation_t b_op,
                                         int m, int n, int k, const float* alpha, const float* a, int a_pitch,
                                         long long a_stride, const float* b, int b_pitch, long long b_stride,
                                         const float* beta, float* c, int c_pitch, long long c_stride, int count) {
  if (a_pitch < (a_op == CUBLAS_OP_N ? m : k) || b_pitch < (b_op == CUBLAS_OP_N ? k : n) || c_pitch < m) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  tarn::cuda::host::enqueue([=, scale = *alpha, kept = *beta] {
    for (int64_t item = 0; item < int64_t{count} * n * m; ++item) {
      const int64_t i = item % m;
      const int64_t j = item / m % n;
      const int64_t matrix = item / m / n;
      double total = 0;
      for (int64_t p = 0; p < k; ++p) {
        total += double{a[matrix * a_stride + (a_op == CUBLAS_OP_N ? i + p * a_pitch : p + i * a_pitch)]} *
                 b[matrix * b_stride + (b_op == CUBLAS_OP_N ? p + j * b_pitch : j + p * b_pitch)];
      }
      float& result = c[matrix * c_stride + i + j * c_pitch];
      result = static_cast<float>(scale * total + (kept == 0 ? 0 : kept * result));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
