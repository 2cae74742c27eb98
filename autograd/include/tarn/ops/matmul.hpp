#pragma once

#include <tarn/tensor.hpp>

namespace tarn::ops {

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// (..., rows, depth) by (..., depth, columns). The leading axes broadcast, and a vector counts as one row on the left
/// and one column on the right, as in NumPy.
Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {});

}  // namespace tarn::ops
