#include "backends/cuda/kernels/transposition.hpp"

#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {
namespace {

/// A block moves one tile through shared memory, so that both its reads and its writes are coalesced.
struct TransposeTiles {
  static constexpr int side = warp_threads;
  static constexpr size_t capacity = 80;
  using Tile = std::array<std::array<uint32_t, side + 1>, side>;  // The extra column spreads a column over the banks.
  BlockList<Transposition, capacity> list;

  TARN_DEVICE void operator()(int64_t block) const {
    const auto found = list.find(block);
    const Transposition& own = found.entry;
    const auto row_tiles = static_cast<int>(pieces(own.rows, side));
    const auto column_tiles = static_cast<int>(pieces(own.columns, side));
    const auto number = static_cast<int>(found.block);
    const int64_t first_column = int64_t{side} * (number % column_tiles);
    const int64_t first_row = int64_t{side} * (number / column_tiles % row_tiles);
    const int64_t matrix = number / column_tiles / row_tiles * own.rows * own.columns;
    const uint32_t* x = static_cast<const uint32_t*>(own.x) + matrix + first_row * own.columns + first_column;
    uint32_t* y = static_cast<uint32_t*>(own.y) + matrix + first_column * own.rows + first_row;
    const auto is_inside = [&](int i, int j) { return first_row + i < own.rows && first_column + j < own.columns; };
    Tile& tile = shared_memory<Tile>();
    each_thread([&](int thread) {
      const int j = thread % side;
      for (int i = thread / side; i < side; i += block_threads / side) {
        if (is_inside(i, j)) tile[i][j] = x[i * own.columns + j];
      }
    });
    each_thread([&](int thread) {
      const int i = thread % side;
      for (int j = thread / side; j < side; j += block_threads / side) {
        if (is_inside(i, j)) y[j * own.rows + i] = tile[i][j];
      }
    });
  }
};

}  // namespace

void transpose_together(Context& context, const std::vector<Transposition>& transpositions) {
  constexpr int side = TransposeTiles::side;
  TransposeTiles kernel;
  for (const Transposition& one : transpositions) {
    kernel.list.add(one, one.matrices * pieces(one.rows, side) * pieces(one.columns, side));
    if (!kernel.list.is_full() && &one != &transpositions.back()) continue;
    launch_blocks(context, kernel.list.block_count(), kernel);
    kernel.list.clear();
  }
}

}  // namespace tarn::cuda
