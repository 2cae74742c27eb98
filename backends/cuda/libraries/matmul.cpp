#include <cublas_v2.h>

#include "backends/cuda/runtime/cuda_backend.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail_for_lack_of_memory(call);
  if (status != CUBLAS_STATUS_SUCCESS) fail("{} failed: {}", call, cublasGetStatusString(status));
}

}  // namespace

class Blas {
 public:
  Blas() { check_blas(cublasCreate(&handle_), "cublasCreate"); }

  /// The handle, made ready for one call on the current branch.
  cublasHandle_t prepare(Context& context, MatmulPrecision precision) const {
    // With memory of its own, cuBLAS allocates none while a graph is recorded, and two branches do not change each
    // other's results. NVIDIA recommends this size for Hopper.
    constexpr int64_t workspace_bytes = int64_t{32} << 20;
    void* const workspace = context.workspace({workspace_bytes})[0];
    // Setting the stream drops the workspace, so it comes first.
    check_blas(cublasSetStream(handle_, context.start_launch()), "cublasSetStream");
    check_blas(cublasSetWorkspace(handle_, workspace, workspace_bytes), "cublasSetWorkspace");
    const cublasMath_t mode = precision == MatmulPrecision::tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH;
    check_blas(cublasSetMathMode(handle_, mode), "cublasSetMathMode");
    return handle_;
  }

 private:
  cublasHandle_t handle_ = nullptr;
};

/// cuBLAS is column-major, so it sees every matrix transposed, and is asked for y^T = b^T a^T.
void CudaBackend::multiply(const MatmulGeometry& g, const float* a, const float* b, float* y) {
  const Context::Session session(context_);
  if (!blas_) blas_ = std::make_shared<Blas>();
  const auto how = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const int rows = narrow(g.rows, "a product's number of rows");
  const int columns = narrow(g.columns, "a product's number of columns");
  const int depth = narrow(g.depth, "a product's depth");
  const int batch = narrow(g.batch, "a batch of products");
  const float one = 1;
  const float zero = 0;
  check_blas(cublasSgemmStridedBatched(blas_->prepare(context_, precision()), how(g.transpose_b), how(g.transpose_a),
                                       columns, rows, depth, &one, b, g.transpose_b ? depth : columns,
                                       g.depth * g.columns, a, g.transpose_a ? rows : depth, g.rows * g.depth, &zero, y,
                                       columns, g.rows * g.columns, batch),
             "cublasSgemmStridedBatched");
}

void CudaBackend::matmul(const MatmulGeometry& g, In a, In b, Out y) {
  if (a.dtype != DType::float32) {
    Backend::matmul(g, a, b, y);
    return;
  }
  multiply(g, a.as<float>(), b.as<float>(), y.as<float>());
}

}  // namespace tarn::cuda
