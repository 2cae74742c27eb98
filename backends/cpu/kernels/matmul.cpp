#include "backends/cpu/kernels/matmul.hpp"

#include <omp.h>

#include <xtensor-blas/xblas.hpp>

#include "backends/cpu/kernels/panel.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::cpu {
namespace {

/// Strides of the operands as (rows, depth) and (depth, columns), whichever way they are stored.
struct Strides {
  int64_t a_row;
  int64_t a_depth;
  int64_t b_depth;
  int64_t b_column;

  explicit Strides(const MatmulGeometry& g)
      : a_row(g.transpose_a ? 1 : g.depth),
        a_depth(g.transpose_a ? g.rows : 1),
        b_depth(g.transpose_b ? 1 : g.columns),
        b_column(g.transpose_b ? g.depth : 1) {}
};

/// Calls work(rows, columns) for blocks of the result in parallel, splitting its longer side.
template <class Work>
void for_each_block(const MatmulGeometry& g, const Work& work) {
  const bool by_rows = g.rows >= g.columns;
  const int64_t unit = by_rows ? 1 : cache_line_floats;
  const int64_t length = by_rows ? g.rows : g.columns;
  parallel_for((length + unit - 1) / unit, unit * g.depth * (8 + std::min(g.rows, g.columns)) / 8, [&](Share share) {
    const Share block{share.begin * unit, std::min(length, share.end * unit)};
    if (by_rows) {
      work(block, Share{0, g.columns});
    } else {
      work(Share{0, g.rows}, block);
    }
  });
}

/// BLAS wins on large products, and where too few rows would share the cost of transposing b.
bool suits_blas(const MatmulGeometry& g) {
  constexpr int64_t large_side = 512;
  constexpr int64_t rows_worth_transposing = 16;
  const bool is_large = std::min({g.rows, g.columns, g.depth}) >= large_side;
  const bool has_few_rows = g.transpose_b && g.rows < rows_worth_transposing;
  const bool fits_index = std::max({g.rows, g.columns, g.depth}) <= std::numeric_limits<xt::blas_index_t>::max();
  return (is_large || has_few_rows) && fits_index;
}

}  // namespace

void tiled_matmul(const MatmulGeometry& g, const float* a, const float* b, float* y) {
  constexpr int64_t depth_block = 256;
  constexpr int64_t row_block = 192;
  constexpr int64_t rows_worth_packing = 12;
  const Strides strides(g);
  const std::vector<int64_t> a_depth = even_offsets(std::min(g.depth, depth_block), strides.a_depth);
  const std::vector<int64_t> a_rows = even_offsets(std::min(g.rows, row_block), strides.a_row);
  const std::vector<int64_t> y_rows = even_offsets(std::ssize(a_rows), g.columns);
  for_each_block(g, [&](Share rows, Share columns) {
    const int64_t width = columns.end - columns.begin;
    const bool packs = g.transpose_b || rows.end - rows.begin > rows_worth_packing;
    const std::vector<int64_t> b_columns = even_offsets(packs ? width : 0, strides.b_column);
    for (int64_t k = 0; k < g.depth; k += depth_block) {
      const int64_t depth = std::min(depth_block, g.depth - k);
      const float* block = b + k * strides.b_depth + columns.begin * strides.b_column;
      const PackedMatrix packed(block, packs ? depth : 0, strides.b_depth, b_columns);
      for (int64_t row = rows.begin; row < rows.end; row += row_block) {
        const PanelProduct product{.a = a + row * strides.a_row + k * strides.a_depth,
                                   .a_rows = std::span(a_rows).first(std::min(row_block, rows.end - row)),
                                   .a_depth = std::span(a_depth).first(depth),
                                   .b = block,
                                   .b_pitch = g.columns,
                                   .columns = width,
                                   .c = y + row * g.columns + columns.begin,
                                   .c_rows = y_rows.data(),
                                   .accumulate = k > 0};
        if (packs) {
          packed.multiply(product);
        } else {
          multiply_panel(product);
        }
      }
    }
  });
}

void blas_matmul(const MatmulGeometry& g, const float* a, const float* b, float* y) {
  const Strides strides(g);
  const auto how = [](bool transposed) { return transposed ? cxxblas::Trans : cxxblas::NoTrans; };
  const auto count = [](int64_t size) { return static_cast<xt::blas_index_t>(size); };
  for_each_block(g, [&](Share rows, Share columns) {
  // tarn's threads divide the work, so BLAS gets one. The setting ends with this region.
#pragma omp parallel num_threads(1)
    {
      omp_set_num_threads(1);
      cxxblas::gemm(cxxblas::RowMajor, how(g.transpose_a), how(g.transpose_b), count(rows.end - rows.begin),
                    count(columns.end - columns.begin), count(g.depth), 1.0F, a + rows.begin * strides.a_row,
                    count(g.transpose_a ? g.rows : g.depth), b + columns.begin * strides.b_column,
                    count(g.transpose_b ? g.depth : g.columns), 0.0F, y + rows.begin * g.columns + columns.begin,
                    count(g.columns));
    }
  });
}

void CpuBackend::matmul(const MatmulGeometry& g, In a, In b, Out y) {
  if (a.dtype != DType::float32) {
    Backend::matmul(g, a, b, y);
    return;
  }
  const auto multiply = suits_blas(g) ? blas_matmul : tiled_matmul;
  constexpr int64_t setup_cost = 1024;  // Of the offset tables, in floats touched.
  parallel_for(g.batch, g.rows * g.columns * g.depth / 8 + setup_cost, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      multiply(g, a.as<float>() + i * g.rows * g.depth, b.as<float>() + i * g.depth * g.columns,
               y.as<float>() + i * g.rows * g.columns);
    }
  });
}

}  // namespace tarn::cpu
