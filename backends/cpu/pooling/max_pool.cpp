// Max pooling and its gradient. row_table.hpp describes the two passes.

#include "backends/cpu/pooling/planes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pooling/max_pool.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/pooling/row_pool-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Where `candidate` is strictly better. NaN beats any number.
HWY_INLINE Mask beats(Vec candidate, Vec best) { return hn::AndNot(hn::Le(candidate, best), hn::Eq(best, best)); }

/// A largest value so far, and the position it came from. Without tracking, the compiler drops all work on positions.
struct Best {
  Vec value;
  IntVec position;

  HWY_INLINE Best replaced(Mask where, const Best& other) const {
    return {hn::IfThenElse(where, other.value, value),
            hn::IfThenElse(hn::RebindMask(Ints(), where), other.position, position)};
  }
};

template <bool TracksIndices>
struct MaxRow {
  using Value = Best;
  const float* values;
  const int32_t* positions;

  HWY_INLINE Best at(int64_t offset) const {
    return {load(values + offset), TracksIndices ? load(positions + offset) : splat_int(0)};
  }
  HWY_INLINE Best gather(IntVec offsets) const {
    return {hn::GatherIndex(Floats(), values, offsets),
            TracksIndices ? hn::GatherIndex(Ints(), positions, offsets) : splat_int(0)};
  }
  static HWY_INLINE Best none() { return {zero(), splat_int(0)}; }
  /// Columns have their winners in different rows, so a tie goes to the lower position and not to the earlier tap.
  static HWY_INLINE Best merge(const Best& a, const Best& b) {
    if (!TracksIndices) return a.replaced(beats(b.value, a.value), b);
    const Mask earlier = hn::RebindMask(Floats(), hn::Lt(b.position, a.position));
    return a.replaced(hn::Or(beats(b.value, a.value), hn::AndNot(beats(a.value, b.value), earlier)), b);
  }
  // No window is empty, and a lane past its last tap reads that tap again, so neither needs its mask.
  static HWY_INLINE Best merge_first(Mask /*inside*/, const Best& b) { return b; }
  static HWY_INLINE Best merge_if(Mask /*inside*/, const Best& a, const Best& b) { return merge(a, b); }

  struct Spill {
    float values[2 * lanes] = {};
    int32_t positions[2 * lanes] = {};
    explicit HWY_INLINE Spill(const Best& best) {
      store(best.value, values);
      store(best.position, positions);
    }
    HWY_INLINE MaxRow row() const { return {values, positions}; }
  };
};

/// The best of each column over `rows`. `columns` holds each element's position along the width.
template <bool TracksIndices>
HWY_INLINE void fold_rows(const float* sample, std::span<const int64_t> rows, int64_t length, int64_t width,
                          const int32_t* columns, float* values, int32_t* positions) {
  in_row_groups(std::ssize(rows), [=, &rows](int64_t first, auto size, auto is_first) {
    const float* sources[size];
    IntVec row_starts[size];
    for (int r = 0; r < size; ++r) {
      sources[r] = sample + rows[first + r] * length;
      row_starts[r] = splat_int(rows[first + r] * width);
    }
    const MaxRow<TracksIndices> folded{values, positions};
    for (int64_t i = 0, end = length; i < end; i += lanes) {
      Best best{load(sources[0] + i), row_starts[0]};
      for (int r = 1; r < size; ++r) {
        const Best candidate{load(sources[r] + i), row_starts[r]};
        best = best.replaced(beats(candidate.value, best.value), candidate);
      }
      if (TracksIndices) best.position = best.position + load(columns + i);
      if (!is_first) best = folded.at(i).replaced(beats(best.value, load(values + i)), best);
      store(best.value, values + i);
      if (TracksIndices) store(best.position, positions + i);
    }
  });
}

template <bool TracksIndices>
void pool_maxima(const PoolGeometry& g, const float* x, float* y, int32_t* indices) {
  const RowTable table(g.axes[2], g.channels, lanes);
  const int64_t width = g.axes[2].input_size;
  const int64_t tracked_length = TracksIndices ? table.input_length : 0;
  const Scratch<int32_t> columns(tracked_length, 0);
  for (int64_t column = 0; TracksIndices && column < width; ++column) {
    std::fill_n(&columns[column * g.channels], g.channels, static_cast<int32_t>(column));
  }
  parallel_for(g.batch * output_rows(g), sample_cost(g) / output_rows(g), [&](Share share) {
    const Scratch<float> values(table.input_length + lanes, 0.0F);
    const Scratch<int32_t> positions(tracked_length + lanes, 0);
    for_each_row_window(g, share.begin, share.end, [&](const RowWindow& window) {
      fold_rows<TracksIndices>(x + window.sample * g.input_cells() * g.channels, window.rows, table.input_length, width,
                               columns.data(), values.data(), positions.data());
      pool_row(MaxRow<TracksIndices>{values.data(), positions.data()}, table,
               [=, start = window.output_row * table.output_length](const Run& run, const Best& best) {
                 store(best.value, y + start + run.target, run.count);
                 if (TracksIndices) store(best.position, indices + start + run.target, run.count);
               });
    });
  });
}

void max_pool(const PoolGeometry& g, const float* x, float* y, int32_t* indices) {
  if (indices != nullptr) {
    pool_maxima<true>(g, x, y, indices);
  } else {
    pool_maxima<false>(g, x, y, indices);
  }
}

/// Visits each position of a small window with all channels at once.
HWY_INLINE void scatter_by_taps(const PoolAxis& axis, std::span<const int64_t> rows, int64_t channels, const float* dy,
                                const int32_t* indices, float* dx) {
  const int64_t width = axis.input_size;
  const int64_t step = axis.step;
  for (const Window window : axis.windows) {
    for (int64_t c = 0; c < channels; c += lanes) {
      const Vec upstream = load(dy + c);
      const IntVec chosen = load(indices + c);
      for (const int64_t row : rows) {
        for (int64_t tap = 0, position = row * width + window.start; tap < window.count; ++tap, position += step) {
          float* sums = dx + position * channels + c;
          const Mask hit = hn::RebindMask(Floats(), hn::Eq(chosen, splat_int(position)));
          store(load(sums) + hn::IfThenElseZero(hit, upstream), sums, channels - c);
        }
      }
    }
    dy += channels;
    indices += channels;
  }
}

/// Adds each upstream value at its index, one at a time.
HWY_INLINE void scatter_by_indices(int64_t pixels, int64_t channels, const float* dy, const int32_t* indices,
                                   float* dx) {
  if (channels == 1) {
    for (int64_t i = 0; i < pixels; ++i) dx[indices[i]] += dy[i];
    return;
  }
  for (int64_t start = 0; start < pixels * channels; start += channels) {
    for (int64_t c = 0; c < channels; ++c) dx[indices[start + c] * channels + c] += dy[start + c];
  }
}

/// Each sample belongs to one thread and is summed in row-major order, so overlapping windows need no atomics.
void max_pool_gradient(const PoolGeometry& g, const float* dy, const int32_t* indices, float* dx) {
  const PoolAxis& axis = g.axes[2];
  const int64_t row_length = axis.input_size * g.channels;
  const int64_t sample_length = g.input_cells() * g.channels;
  const int64_t taps = axis.windows[axis.output_size() / 2].count;
  parallel_for(g.batch, sample_cost(g), [&](Share share) {
    // Zeros are written just ahead of the sums, while their lines are still in cache.
    constexpr int64_t zeroing_step = 2048;
    float* zeroed = dx + share.begin * sample_length;
    float* const end = dx + share.end * sample_length;
    for_each_row_window(g, share.begin * output_rows(g), share.end * output_rows(g), [&](const RowWindow& window) {
      float* sample = dx + window.sample * sample_length;
      const int64_t missing = sample + (window.rows.back() + 1) * row_length - zeroed;
      if (missing > 0) zeroed = std::fill_n(zeroed, std::min(std::max(missing, zeroing_step), end - zeroed), 0.0F);
      const int64_t start = window.output_row * axis.output_size() * g.channels;
      if (g.channels >= lanes && std::ssize(window.rows) * taps <= lanes) {
        scatter_by_taps(axis, window.rows, g.channels, dy + start, indices + start, sample);
      } else {
        scatter_by_indices(axis.output_size(), g.channels, dy + start, indices + start, sample);
      }
    });
    std::fill(zeroed, end, 0.0F);
  });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(max_pool);
HWY_EXPORT(max_pool_gradient);

void CpuBackend::max_pool(const PoolGeometry& geometry, In x, Out y, Out indices) {
  if (x.dtype != DType::float32) {
    Backend::max_pool(geometry, x, y, indices);
    return;
  }
  pool_in_best_layout(geometry, std::array{x}, std::array{y, indices},
                      [&](const PoolGeometry& g, std::span<const In> in, std::span<const Out> out) {
                        HWY_DYNAMIC_DISPATCH(max_pool)(g, in[0].as<float>(), out[0].as<float>(), out[1].as<int32_t>());
                      });
}

void CpuBackend::max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx) {
  if (dy.dtype != DType::float32) {
    Backend::max_pool_gradient(geometry, dy, indices, dx);
    return;
  }
  pool_in_best_layout(geometry, std::array{dy, indices}, std::array{dx},
                      [&](const PoolGeometry& g, std::span<const In> in, std::span<const Out> out) {
                        HWY_DYNAMIC_DISPATCH(max_pool_gradient)
                        (g, in[0].as<float>(), in[1].as<int32_t>(), out[0].as<float>());
                      });
}

}  // namespace tarn::cpu
#endif
