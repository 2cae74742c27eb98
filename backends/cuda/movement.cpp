#include "backends/cuda/elements.hpp"

namespace tarn::cuda {
namespace {

template <class Word>
struct Copy {
  Offsets<2> offsets;
  const Word* x;
  Word* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const auto at = offsets(i);
    y[at[1]] = x[at[0]];
  }
};

/// (outer, rows, columns) to (outer, columns, rows), through a tile in shared memory, so that both sides are coalesced.
struct Transposition {
  static constexpr int side = 16;
  using Shared = uint32_t;
  Divisor row_tiles;
  Divisor column_tiles;
  int64_t rows;
  int64_t columns;
  const uint32_t* x;
  uint32_t* y;

  TARN_HOST_DEVICE static constexpr int phases() { return 2; }
  TARN_HOST_DEVICE void operator()(int64_t block, int thread, int phase, Shared* tile) const {
    const int i = phase == 0 ? thread / side : thread % side;
    const int j = phase == 0 ? thread % side : thread / side;
    const int64_t column = column_tiles.divmod(block) * side + j;
    const int64_t row = row_tiles.divmod(block) * side + i;
    if (row >= rows || column >= columns) return;
    Shared& element = tile[i * side + (i ^ j)];  // Spreads a column over the banks.
    if (phase == 0) element = x[(block * rows + row) * columns + column];
    if (phase == 1) y[(block * columns + column) * rows + row] = element;
  }
};

/// Whether the block is dense on both sides, and only its last two axes trade places.
bool is_transposition(const StridedLoop<2>& loop) {
  const size_t rank = loop.axes.size();
  if (rank < 2 || rank > 3) return false;
  const auto& columns = loop.axes[rank - 2];
  const auto& rows = loop.axes[rank - 1];
  const int64_t slab = rows.size * columns.size;
  return std::min(rows.size, columns.size) >= Transposition::side / 2 &&
         columns.strides == std::array<int64_t, 2>{1, rows.size} &&
         rows.strides == std::array<int64_t, 2>{columns.size, 1} &&
         (rank == 2 || loop.axes[0].strides == std::array{slab, slab});
}

/// The int64 indices, which may have size 1 on their first or last axis.
struct Indices {
  const int64_t* values;
  int64_t outer_step;
  int64_t row_step;
  int64_t inner_step;
  int64_t limit;
  Fault* fault;

  Indices(In view, int64_t entries, Fault* record)
      : values(view.as<int64_t>()),
        outer_step(view.shape()[0] == 1 ? 0 : view.shape().from(1).size()),
        row_step(view.shape()[2]),
        inner_step(view.shape()[2] == 1 ? 0 : 1),
        limit(entries),
        fault(record) {}

  /// -1 for an index out of range.
  TARN_HOST_DEVICE int64_t at(int64_t outer, int64_t row, int64_t inner) const {
    const int64_t index = values[outer * outer_step + row * row_step + inner * inner_step];
    if (index >= 0 && index < limit) return index;
    *fault = {Fault::index, index, limit};
    return -1;
  }
};

template <class Word>
struct Gather {
  Indices indices;
  Divisor rows;
  Divisor inner;
  const Word* x;
  Word* y;

  TARN_HOST_DEVICE void operator()(int64_t element) const {
    int64_t outer = element;
    const int64_t i = inner.divmod(outer);
    const int64_t row = rows.divmod(outer);
    const int64_t index = indices.at(outer, row, i);
    y[element] = index < 0 ? 0 : x[(outer * indices.limit + index) * inner.value() + i];
  }
};

/// A thread owns the entries of one line whose index has its remainder, and adds to them in order.
struct Scatter {
  Indices indices;
  int64_t rows;
  Divisor buckets;  ///< A power of two.
  Divisor inner;
  const float* x;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t outer) const {
    const int64_t i = inner.divmod(outer);
    const int64_t bucket = buckets.divmod(outer);
    float* line = y + outer * indices.limit * inner.value() + i;
    for (int64_t index = bucket; index < indices.limit; index += buckets.value()) line[index * inner.value()] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t index = indices.at(outer, row, i);
      if (index >= 0 && (index & (buckets.value() - 1)) == bucket) {
        line[index * inner.value()] += x[(outer * rows + row) * inner.value() + i];
      }
    }
  }
};

}  // namespace

void CudaBackend::copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y) {
  const Context::Session session(context_);
  const StridedLoop<2> loop(block, {from, to});
  if (size_of(x.dtype) == sizeof(uint32_t) && is_transposition(loop)) {
    const int64_t rows = loop.axes.back().size;
    const int64_t columns = loop.axes[loop.axes.size() - 2].size;
    const auto tiles = [](int64_t size) { return (size + Transposition::side - 1) / Transposition::side; };
    launch_blocks(context_, block.size() / (rows * columns) * tiles(rows) * tiles(columns),
                  Transposition{tiles(rows), tiles(columns), rows, columns, x.as<uint32_t>() + from.offset,
                                y.as<uint32_t>() + to.offset});
    return;
  }
  with_word(x.dtype, [&](auto zero) {
    using Word = decltype(zero);
    launch(context_, block.size(), Copy<Word>{Offsets<2>(block, {from, to}), x.as<Word>(), y.as<Word>()});
  });
}

void CudaBackend::gather(In x, In indices, Out y) {
  const Context::Session session(context_);
  with_word(x.dtype, [&](auto zero) {
    using Word = decltype(zero);
    launch(context_, y.size(),
           Gather<Word>{
               {indices, x.shape()[1], context_.fault()}, y.shape()[1], y.shape()[2], x.as<Word>(), y.as<Word>()});
  });
  context_.report_faults();
}

void CudaBackend::scatter_add(In x, In indices, Out y) {
  if (x.dtype != DType::float32) {
    Backend::scatter_add(x, indices, y);
    return;
  }
  const Context::Session session(context_);
  constexpr int64_t busy_threads = 1 << 16;
  const int64_t lines = y.shape()[0] * y.shape()[2];
  int64_t buckets = 1;
  while (2 * buckets <= y.shape()[1] && lines * buckets < busy_threads) buckets *= 2;
  launch(context_, lines * buckets,
         Scatter{{indices, y.shape()[1], context_.fault()},
                 x.shape()[1],
                 buckets,
                 y.shape()[2],
                 x.as<float>(),
                 y.as<float>()});
  context_.report_faults();
}

}  // namespace tarn::cuda
