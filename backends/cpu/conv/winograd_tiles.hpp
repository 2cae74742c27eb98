// The kernels that take tiles of an image, and blocks of weights, into and out of Winograd's transformed space.
#pragma once

#include "backends/cpu/conv/conv_plan.hpp"

namespace tarn::cpu {

/// A tile's outputs and its kernel's taps, down and across. A one-dimensional transform has one row of each.
struct TileShape {
  int rows;
  int columns;
  int tap_rows;
  int tap_columns;

  int64_t points() const { return int64_t{rows + tap_rows - 1} * (columns + tap_columns - 1); }
};

/// Where the tiles lie. With dilation d, a tile takes every d-th output, and d tiles interleave along each axis.
struct TileGrid {
  TileGrid(const ConvGeometry& geometry, const TileShape& shape);

  /// Of one sample.
  int64_t tiles() const { return g.axes[0].output * std::ssize(first_rows) * std::ssize(first_columns); }
  /// A band of tiles writes one run of memory. It is a row of them, or an image if their rows interleave.
  int64_t band_tiles() const;
  /// The floats in the bands before the one that holds `tile`.
  int64_t outputs_before(int64_t tile) const;

  ConvGeometry g;
  std::vector<int64_t> first_rows;
  std::vector<int64_t> first_columns;
  std::vector<float> zeros;  ///< A pixel of the padding.
};

/// One matrix for each point. Its rows are tiles or channels, and its columns channels or filters.
struct Transformed {
  float* data;
  int64_t row_pitch;
  int64_t point_pitch;

  Transformed from(int64_t row, int64_t column) const {
    return {data + row * row_pitch + column, row_pitch, point_pitch};
  }
};

/// (taps, rows, columns) of a kernel or its gradient.
template <class Float>
struct WeightBlock {
  Float* data;
  int64_t tap_pitch;
  int64_t row_pitch;
  int64_t rows;
  int64_t columns;
};

/// Tiles count over the whole batch, and the first is row 0 of the transformed side. There, whole vectors are written.
struct TileKernels {
  TileShape shape;
  void (*transform_inputs)(const TileGrid& grid, const float* x, Share tiles, Transformed to);
  void (*transform_upstream)(const TileGrid& grid, const float* dy, Share tiles, Share filters, Transformed to);
  void (*write_outputs)(const TileGrid& grid, Transformed from, Share tiles, Share filters, const ConvCall& call);
  void (*transform_weights)(WeightBlock<const float> from, Transformed to);
  void (*write_gradient)(Transformed from, WeightBlock<float> to, bool adds);
};

/// One for each shape of tile. Without vectors there are none.
std::span<const TileKernels> tile_kernels();

/// At each point, c (+)= a x b, where element (i, k) of a is a.data[i * a.row_pitch + k * depth_step].
struct PointProducts {
  Transformed a;
  int64_t depth_step;
  Transformed b;  ///< The rows of b and of c are `columns` apart.
  Transformed c;
  int64_t rows;
  int64_t depth;
  int64_t columns;  ///< Whole vectors, up to a panel.
  int64_t points;
  bool adds = false;
  bool prefetches_b = false;  ///< One point ahead.
};
void multiply_points(const PointProducts& products);

}  // namespace tarn::cpu
