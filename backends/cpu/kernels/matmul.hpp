#pragma once

#include <tarn/geometry.hpp>

namespace tarn::cpu {

/// One product, by either route; benchmarks/matmul.cpp times the two side by side.
void tiled_matmul(const MatmulGeometry& geometry, const float* a, const float* b, float* y);
void blas_matmul(const MatmulGeometry& geometry, const float* a, const float* b, float* y);

}  // namespace tarn::cpu
