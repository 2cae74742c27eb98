// Stands in for cuBLAS: column-major matrices, its checks of the leading dimensions, and the rounding of TF32.

#include <cublas_v2.h>

#include <array>
#include <vector>

#include "backends/cuda/host/machine.hpp"
#include "backends/cuda/host/stream.hpp"

namespace host = tarn::cuda::host;

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
  bool uses_tf32 = false;
};

namespace {

/// Element (i, j) lies at data[i + j * pitch], or the other way round if the matrix is transposed.
struct Matrix {
  const float* data;
  int64_t pitch;
  bool is_transposed;

  /// Column by column, without gaps.
  std::vector<double> columns(int64_t rows, int64_t count, bool rounds) const {
    std::vector<double> values;
    values.reserve(rows * count);
    for (int64_t j = 0; j < count; ++j) {
      for (int64_t i = 0; i < rows; ++i) {
        const float value = data[is_transposed ? j + i * pitch : i + j * pitch];
        values.push_back(rounds ? host::rounded_to_tf32(value) : value);
      }
    }
    return values;
  }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an invalid argument"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static std::array<cublasContext, host::gpu_count> handles;
  const std::optional<int> gpu = host::current_gpu();
  if (!gpu) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = &handles.at(*gpu);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->uses_tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH && host::machine().has_tf32();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t /*bytes*/) {
  constexpr uintptr_t alignment = 256;
  handle->has_workspace = reinterpret_cast<uintptr_t>(workspace) % alignment == 0;
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                         int n, int k, const float* alpha, const float* a, int a_pitch,
                                         long long a_stride, const float* b, int b_pitch, long long b_stride,
                                         const float* beta, float* c, int c_pitch, long long c_stride, int count) {
  if (a_pitch < (a_op == CUBLAS_OP_N ? m : k) || b_pitch < (b_op == CUBLAS_OP_N ? k : n) || c_pitch < m ||
      !handle->has_workspace) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto multiply = [=, scale = *alpha, kept = *beta, rounds = handle->uses_tf32] {
    for (int64_t matrix = 0; matrix < count; ++matrix) {
      const std::vector<double> left =
          Matrix{a + matrix * a_stride, a_pitch, a_op != CUBLAS_OP_N}.columns(m, k, rounds);
      const std::vector<double> right =
          Matrix{b + matrix * b_stride, b_pitch, b_op != CUBLAS_OP_N}.columns(k, n, rounds);
      for (int64_t j = 0; j < n; ++j) {
        std::vector<double> totals(m);
        for (int64_t p = 0; p < k; ++p) {
          const double factor = right[p + j * k];
          for (int64_t i = 0; i < m; ++i) totals[i] += left[i + p * m] * factor;
        }
        float* column = c + matrix * c_stride + j * c_pitch;
        for (int64_t i = 0; i < m; ++i)
          column[i] = static_cast<float>(scale * totals[i] + (kept == 0 ? 0 : kept * column[i]));
      }
    }
  };
  return host::launch(handle->stream, multiply) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
