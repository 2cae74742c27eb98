#pragma once

// Pooling is separable. A kernel first folds the input rows under an output row into one row, which is dense memory in
// either data format, and then pools that row horizontally, following a RowTable.

#include <tarn/geometry.hpp>

#include "backends/support/parallel.hpp"

namespace tarn::cpu {

/// Up to one vector of neighbouring outputs in a row of (width, channels).
struct Run {
  enum class Kind : uint8_t {
    dense,     ///< Each tap is one load, from `source` on.
    gathered,  ///< Each lane has its own first tap and count, in the tables from `source` on.
    along      ///< One long window of few channels, read in whole vectors along the row from `source` on.
  };
  int64_t target = 0;
  int64_t source = 0;
  int64_t taps = 0;  ///< The most that any lane has.
  int32_t count = 0;
  Kind kind = Kind::dense;
};

struct RowTable {
  /// Many channels get runs across the channels of one pixel; up to four get runs across pixels.
  RowTable(const PoolAxis& axis, int64_t channel_count, int64_t lanes, bool reads_along = true);

  int64_t channels;
  int64_t tap_step;
  int64_t input_length;
  int64_t output_length;
  std::vector<Run> runs;
  std::vector<int32_t> first_taps;
  std::vector<int32_t> tap_counts;
};

/// For each input cell, the outputs whose windows hold it; there may be none. The step must be 1.
PoolAxis transposed(const PoolAxis& axis);

/// The input rows under one output row.
struct RowWindow {
  int64_t sample = 0;
  int64_t output_row = 0;     ///< Counted over the whole batch.
  std::vector<int64_t> rows;  ///< Counted within the sample, in increasing order.
  double divisor = 1;
};

/// Visits the output rows from `begin` to `end`, counted over the whole batch.
void for_each_row_window(const PoolGeometry& geometry, int64_t begin, int64_t end, FunctionRef<const RowWindow&> visit);

inline int64_t output_rows(const PoolGeometry& g) { return g.axes[0].output_size() * g.axes[1].output_size(); }
inline int64_t input_rows(const PoolGeometry& g) { return g.axes[0].input_size * g.axes[1].input_size; }
/// The floats that one sample reads and writes.
inline int64_t sample_cost(const PoolGeometry& g) { return (g.input_cells() + g.output_cells()) * g.channels; }

}  // namespace tarn::cpu
