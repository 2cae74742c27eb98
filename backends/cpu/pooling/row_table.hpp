#pragma once

// Pooling is separable. A kernel first folds the input rows under an output row into one row, which is dense memory in
// either data format, and then pools that row horizontally, following a RowTable.

#include <tarn/geometry.hpp>

#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::cpu {

/// Up to one vector of neighbouring outputs in a row of (width, channels).
struct Run {
  enum class Kind : uint8_t {
    dense,     ///< Each tap is one load, from `source` on.
    gathered,  ///< Each lane has its own first tap and count, in the tables from `source` on.
    along      ///< One long window of few channels, read in whole vectors along the row from `source` on.
  };
  int64_t target = 0;  ///< The offset of the first output in its row.
  int64_t source = 0;
  int64_t taps = 0;   ///< The most that any lane has.
  int32_t count = 0;  ///< The lanes in use.
  Kind kind = Kind::dense;
};

/// The vectors that make up one output row, and where each reads. A row is (width, channels), flattened.
///
/// With 4 lanes, 2 channels (a and b) and windows of 2 at stride 2:
///
///     offset   0   1   2   3   4   5   6   7
///     input    a0  b0  a1  b1  a2  b2  a3  b3
///     output   f(a0, a1)  f(b0, b1)  f(a2, a3)  f(b2, b3)
///
/// One run makes these four outputs. Its lanes' first taps are at {0, 1, 4, 5}, and each second tap is `tap_step` = 2
/// further on, so the run is gathered. At stride 1 the first taps are at {0, 1, 2, 3}, which one load reads, so the run
/// is dense. With more than four channels, a run stays within one pixel and is always dense.
struct RowTable {
  /// Many channels get runs across the channels of one pixel; up to four get runs across pixels.
  RowTable(const PoolAxis& axis, int64_t channel_count, int64_t lanes, bool reads_along = true);

  int64_t channels;
  int64_t tap_step;  ///< These three count floats.
  int64_t input_length;
  int64_t output_length;
  ScratchVector<Run> runs;
  ScratchVector<int32_t> first_taps;  ///< These two have one entry for each lane of each gathered run.
  ScratchVector<int32_t> tap_counts;
};

/// For each input position, the outputs whose windows hold it; there may be none. The step must be 1.
/// Windows [0, 3) and [2, 5) give output 0 for inputs 0 and 1, both for input 2, and output 1 for inputs 3 and 4.
PoolAxis transposed(const PoolAxis& axis);

/// The input rows under one output row.
struct RowWindow {
  int64_t sample = 0;
  int64_t output_row = 0;       ///< Counted over the whole batch.
  ScratchVector<int64_t> rows;  ///< Counted within the sample, in increasing order.
  double divisor = 1;
};

/// Visits the output rows from `begin` to `end`, counted over the whole batch.
void for_each_row_window(const PoolGeometry& geometry, int64_t begin, int64_t end, FunctionRef<const RowWindow&> visit);

inline int64_t output_rows(const PoolGeometry& g) { return g.axes[0].output_size() * g.axes[1].output_size(); }
inline int64_t input_rows(const PoolGeometry& g) { return g.axes[0].input_size * g.axes[1].input_size; }
/// The floats that one sample reads and writes.
inline int64_t sample_cost(const PoolGeometry& g) { return (g.input_cells() + g.output_cells()) * g.channels; }

}  // namespace tarn::cpu
