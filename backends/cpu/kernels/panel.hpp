#pragma once

// The register-tiled product behind matmul and all three passes of direct convolution:
//
//   c[c_rows[i] + j] (+)= sum over k of a[a_rows[i] + a_depth[k]] * b[k * b_pitch + j]
//
// The two offset tables let `a` be an image's patches, or their transpose, without a copy.

#include <tarn/dtype.hpp>

#include <limits>
#include <span>
#include <vector>

#include "backends/cpu/runtime/allocator.hpp"

namespace tarn::cpu {

inline constexpr float no_cap = std::numeric_limits<float>::infinity();

struct PanelProduct {
  const float* a = nullptr;
  std::span<const int64_t> a_rows{};
  std::span<const int64_t> a_depth{};
  const float* b = nullptr;
  int64_t b_pitch = 0;
  int64_t columns = 0;
  float* c = nullptr;
  const int64_t* c_rows = nullptr;
  bool accumulate = false;      ///< Adds to c, one row after the other, so that rows may overlap.
  const float* bias = nullptr;  ///< Per column; optional.
  bool relu = false;            ///< Applies last.
  float cap = no_cap;           ///< The largest result of the ReLU, as in ReLU6. It counts only with `relu`.
};

inline PanelProduct rows_of(PanelProduct product, int64_t first, int64_t end) {
  product.a_rows = product.a_rows.subspan(first, end - first);
  product.c_rows += first;
  return product;
}

/// A lone row needs this many sums under way, or each multiply-add waits for the one before.
inline constexpr int lone_row_vectors = 8;

void multiply_panel(const PanelProduct& product);

/// The floats in one vector, and the columns that one register tile spans.
int64_t vector_lanes();
int64_t panel_width();

/// Element (i, j) is data[i * row_step + j * column_step]. One of the two steps is 1.
struct MatrixView {
  const float* data = nullptr;
  int64_t row_step = 1;
  int64_t column_step = 1;

  MatrixView from(int64_t row, int64_t column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }
};

/// to[i * pitch + j] = matrix(i, j). It writes nothing beyond those elements.
void copy_matrix(MatrixView matrix, int64_t rows, int64_t columns, float* to, int64_t pitch);

/// 0, step, 2 * step, ...
std::vector<int64_t> even_offsets(int64_t count, int64_t step);
/// The same for one call of a kernel.
ScratchVector<int64_t> scratch_offsets(int64_t count, int64_t step);

}  // namespace tarn::cpu
