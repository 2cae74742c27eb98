#include "backends/cpu/kernels/matmul.hpp"

#include <cstring>

#include "backends/cpu/runtime/cpu_backend.hpp"
#include "backends/cpu/runtime/lookahead.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/caches.hpp"

namespace tarn::cpu {
namespace {

/// A block of a and one of b each take about a quarter of a megabyte, so both stay in the second-level cache.
constexpr int64_t depth_block = 384;
constexpr int64_t row_block = 144;
constexpr int64_t column_block = 192;
/// With fewer, the copy of b would cost more than reading it by strides.
constexpr int64_t rows_worth_packing = 13;
/// Every thread may read a small matrix whole. A large one is unlikely to be in the cache still, and is prefetched.
constexpr int64_t small_matrices_per_cache = 16;
constexpr int64_t large_matrices_per_cache = 8;
/// A multiple of every instruction set's lanes.
constexpr int64_t widest_vector = 16;

PanelProduct from_column(PanelProduct product, int64_t column) {
  product.c += column;
  if (product.bias != nullptr) product.bias += column;
  return product;
}

/// Calls visit(product, first row of b) for even blocks of the depth. The bias goes into the first, and ReLU the last.
template <class Visit>
void for_each_depth_block(const PanelProduct& whole, const Visit& visit) {
  const int64_t depth = std::ssize(whole.a_depth);
  const int64_t length = ceil_divide(depth, ceil_divide(depth, depth_block));
  for (int64_t first = 0; first < depth; first += length) {
    PanelProduct block = whole;
    block.a_depth = whole.a_depth.subspan(first, std::min(length, depth - first));
    block.accumulate = whole.accumulate || first > 0;
    block.bias = first == 0 ? whole.bias : nullptr;
    block.relu = whole.relu && first + length >= depth;
    visit(block, first);
  }
}

/// Calls work(product on some rows, columns) on all threads. Each thread reads all of one operand and its share of the
/// other. Rows are preferred, since a thread then reads the rows that it wrote in the op before.
template <class Work>
void share_out(const PanelProduct& product, int64_t columns, const Work& work) {
  constexpr int64_t products_per_touch = 8;      // Multiply-adds that take as long as touching a float.
  constexpr int64_t least_rows_per_thread = 12;  // Two register tiles.
  const int64_t rows = std::ssize(product.a_rows);
  const int64_t depth = std::ssize(product.a_depth);
  const int64_t column_cost = depth * (products_per_touch + rows) / products_per_touch;
  const int parts = part_count(std::max(rows, columns), columns * column_cost / std::max(rows, columns) + 1);
  const int64_t panels = ceil_divide(columns, panel_width());
  const bool has_even_panels = panels % parts == 0 || panels >= 4 * int64_t{parts};
  const bool has_small_b = depth * columns * int64_t{sizeof(float)} <= core_cache_bytes() / small_matrices_per_cache &&
                           rows >= least_rows_per_thread * parts;
  if (rows < parts || (has_even_panels && columns >= rows && !has_small_b)) {
    parallel_columns(columns, column_cost, [&](Share share) { work(product, share); });
  } else {
    parallel_parts(parts, rows, [&](Share share) {
      work(rows_of(product, share.begin, share.end), Share{0, columns});
    });
  }
}

}  // namespace

void parallel_columns(int64_t columns, int64_t cost, FunctionRef<Share> work) {
  const int64_t width = panel_width();
  parallel_for(ceil_divide(columns, width), cost * width, [&](Share panels) {
    work({panels.begin * width, std::min(columns, panels.end * width), panels.part});
  });
}

int64_t Panels::size() const { return depth_ * round_up(columns_, widest_vector); }
int64_t Panels::pitch_at(int64_t column) const { return std::min(width_, round_up(columns_ - column, widest_vector)); }

void Panels::pack(MatrixView source, Share rows, float* packed) const {
  const int64_t count = rows.end - rows.begin;
  parallel_columns(columns_, count, [&](Share columns) {
    for (int64_t first = columns.begin; first < columns.end; first += width_) {
      const int64_t used = std::min(width_, columns_ - first);
      const int64_t pitch = pitch_at(first);
      float* panel = packed + first * depth_ + rows.begin * pitch;
      if (used < pitch) std::fill_n(panel, count * pitch, 0.0F);
      copy_matrix(source.from(0, first), count, used, panel, pitch);
    }
  });
}

void Panels::multiply(const float* packed, const PanelProduct& product, Share columns, bool is_in_cache) const {
  const int64_t rows = std::ssize(product.a_rows);
  const bool is_large = !is_in_cache && size() * int64_t{sizeof(float)} > core_cache_bytes() / large_matrices_per_cache;
  for_each_depth_block(product, [&](const PanelProduct& block, int64_t depth) {
    for (int64_t row = 0; row < rows; row += row_block) {
      for (int64_t first = columns.begin; first < columns.end; first += width_) {
        PanelProduct panel = from_column(rows_of(block, row, std::min(rows, row + row_block)), first);
        panel.columns = std::min(width_, columns_ - first);
        panel.b_pitch = pitch_at(first);
        panel.b = packed + first * depth_ + depth * panel.b_pitch;
        if (is_large && row == 0) {
          const int64_t length = std::ssize(block.a_depth);
          const bool is_last = first + width_ >= columns.end;
          const int64_t next =
              is_last ? columns.begin * depth_ + (depth + length) * width_ : (first + width_) * depth_ + depth * width_;
          prefetch_weights(packed + std::min(next, size()), length * width_);
        }
        multiply_panel(panel);
      }
    }
  });
}

void Panels::multiply_in_parallel(const float* packed, const PanelProduct& product) const {
  share_out(product, columns_, [&](const PanelProduct& rows, Share columns) { multiply(packed, rows, columns); });
}

void multiply_unpacked(const PanelProduct& product, MatrixView b, Share columns) {
  const SerialScope serial;
  // A matrix of one panel is as good as packed.
  const bool is_narrow = b.row_step <= panel_width();
  const bool packs = b.column_step != 1 || (std::ssize(product.a_rows) >= rows_worth_packing && !is_narrow);
  const int64_t whole_depth = std::ssize(product.a_depth);
  for_each_depth_block(product, [&](const PanelProduct& block, int64_t depth) {
    const int64_t length = std::ssize(block.a_depth);
    for (int64_t first = columns.begin; first < columns.end; first += column_block) {
      PanelProduct part = from_column(block, first);
      part.columns = std::min(column_block, columns.end - first);
      if (!packs) {
        part.b = b.from(depth, first).data;
        part.b_pitch = b.row_step;
        multiply_panel(part);
        continue;
      }
      const PackedMatrix packed(b.from(depth, first), length, part.columns);
      const bool is_last = first + column_block >= columns.end;
      const int64_t next_depth = is_last ? depth + length : depth;
      const int64_t next_column = is_last ? columns.begin : first + column_block;
      PrefetchList& next = lookahead().weights;
      next.clear();
      if (next_depth < whole_depth) {
        list_block(next, b.from(next_depth, next_column), std::min(length, whole_depth - next_depth),
                   std::min(column_block, columns.end - next_column));
      }
      packed.multiply(part);
    }
  });
}

void list_block(PrefetchList& list, MatrixView block, int64_t rows, int64_t columns) {
  if (block.column_step == 1) {
    list.add_block(block.data, rows, columns, block.row_step);
  } else {
    list.add_block(block.data, columns, rows, block.column_step);
  }
}

void multiply_in_parallel(const PanelProduct& product, MatrixView b) {
  share_out(product, product.columns,
            [&](const PanelProduct& rows, Share columns) { multiply_unpacked(rows, b, columns); });
}

void CpuBackend::matmul(const MatmulGeometry& g, In a, In b, Out y) {
  if (a.dtype != DType::float32) {
    Backend::matmul(g, a, b, y);
    return;
  }
  constexpr int64_t cost_of_a_call = 1024;
  const ScratchVector<int64_t> a_rows = scratch_offsets(g.rows, g.transpose_a ? 1 : g.depth);
  const ScratchVector<int64_t> a_depth = scratch_offsets(g.depth, g.transpose_a ? g.rows : 1);
  const ScratchVector<int64_t> y_rows = scratch_offsets(g.rows, g.columns);
  parallel_for(g.batch, g.rows * g.columns * g.depth / 8 + cost_of_a_call, [&](Share share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      const float* right = b.as<float>() + i * g.depth * g.columns;
      multiply_in_parallel({.a = a.as<float>() + i * g.rows * g.depth,
                            .a_rows = a_rows,
                            .a_depth = a_depth,
                            .columns = g.columns,
                            .c = y.as<float>() + i * g.rows * g.columns,
                            .c_rows = y_rows.data()},
                           g.transpose_b ? MatrixView{right, 1, g.depth} : MatrixView{right, g.columns, 1});
    }
  });
}

}  // namespace tarn::cpu
