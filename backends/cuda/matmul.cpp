#include <cublas_v2.h>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) {
    fail("the GPU is out of memory in {}; use a smaller batch, or end other programs that use it", call);
  }
  if (status != CUBLAS_STATUS_SUCCESS) fail("{} failed: {}", call, cublasGetStatusString(status));
}

}  // namespace

class Blas {
 public:
  explicit Blas(Context& context) {
    // With memory of its own, cuBLAS allocates none while a graph is being recorded. Setting the stream would drop it.
    constexpr int64_t workspace_bytes = int64_t{32} << 20;
    check(cublasCreate(&handle), "cublasCreate");
    check(cublasSetStream(handle, context.stream()), "cublasSetStream");
    check(cublasSetWorkspace(handle, context.allocate(workspace_bytes), workspace_bytes), "cublasSetWorkspace");
    check(cublasSetMathMode(handle, context.allows_tf32() ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
          "cublasSetMathMode");
  }

  cublasHandle_t handle = nullptr;
};

/// cuBLAS is column-major, so it sees every matrix transposed, and is asked for y^T = b^T a^T.
void CudaBackend::matmul(const MatmulGeometry& g, In a, In b, Out y) {
  if (a.dtype != DType::float32) {
    Backend::matmul(g, a, b, y);
    return;
  }
  const Context::Session session(context_);
  if (!blas_) blas_ = std::make_shared<Blas>(context_);
  const auto how = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const int rows = narrow(g.rows, "a product's number of rows");
  const int columns = narrow(g.columns, "a product's number of columns");
  const int depth = narrow(g.depth, "a product's depth");
  const float one = 1;
  const float zero = 0;
  check(cublasSgemmStridedBatched(blas_->handle, how(g.transpose_b), how(g.transpose_a), columns, rows, depth, &one,
                                  b.as<float>(), g.transpose_b ? depth : columns, g.depth * g.columns, a.as<float>(),
                                  g.transpose_a ? rows : depth, g.rows * g.depth, &zero, y.as<float>(), columns,
                                  g.rows * g.columns, narrow(g.batch, "a batch of products")),
        "cublasSgemmStridedBatched");
}

}  // namespace tarn::cuda
