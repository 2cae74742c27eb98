#pragma once

namespace tarn::reference {

/// cblas_dgemm, with its enums as numbers.
using Dgemm = void(int layout, int transpose_a, int transpose_b, int rows, int columns, int depth, double alpha,
                   const double* a, int a_pitch, const double* b, int b_pitch, double beta, double* c, int c_pitch);

/// OpenBLAS reserves much memory as it loads, so that happens here, at the first product. Null in a static program, in
/// a build without OpenBLAS, on a machine without it, and under a cap on memory.
Dgemm* openblas_dgemm();

}  // namespace tarn::reference
