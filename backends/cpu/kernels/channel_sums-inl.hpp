// Per-channel sums over (outer, channels, inner). Short runs are added in float32 and their totals in float64, so the
// error does not grow with the number of terms.

#if defined(TARN_CPU_CHANNEL_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_CPU_CHANNEL_SUMS_INL
#undef TARN_CPU_CHANNEL_SUMS_INL
#else
#define TARN_CPU_CHANNEL_SUMS_INL
#endif

#include "backends/cpu/runtime/simd-inl.hpp"
#include "backends/support/arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Readers of a per-channel array, for vectors that run across channels or within one.
struct AcrossChannels {
  int64_t channel;
  HWY_INLINE Vec operator()(const float* values) const { return load(values + channel); }
};
struct WithinChannel {
  int64_t channel;
  HWY_INLINE Vec operator()(const float* values) const { return splat(values[channel]); }
};

/// The length of a run that is added in float32.
inline constexpr int64_t vectors_per_float_sum = 32;

/// `Vectors` vectors of channels from `channel` on, whose sums do not wait for each other.
template <int Count, int Vectors, class Terms>
HWY_INLINE void sum_columns(Share rows, int64_t channels, int64_t channel, double* totals, int64_t pitch,
                            const Terms& terms) {
  Vec sums[Vectors * Count];
#pragma GCC unroll 8
  for (Vec& sum : sums) sum = zero();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const auto values = terms(row * channels + channel + v * lanes, AcrossChannels{channel + v * lanes});
      for (int k = 0; k < Count; ++k) sums[k * Vectors + v] = sums[k * Vectors + v] + values[k];
    }
  }
  float partial[Vectors * Count * lanes];
#pragma GCC unroll 8
  for (int i = 0; i < Vectors * Count; ++i) store(sums[i], partial + i * lanes);
  for (int k = 0; k < Count; ++k) {
    for (int64_t i = 0; i < Vectors * lanes; ++i) totals[k * pitch + channel + i] += partial[k * Vectors * lanes + i];
  }
}

/// For channels-last data: a vector holds neighbouring channels.
template <int Count, class Terms>
HWY_INLINE void sum_across_channels(Share rows, int64_t channels, double* totals, int64_t pitch, const Terms& terms) {
  for (int64_t first = rows.begin; first < rows.end; first += vectors_per_float_sum) {
    const Share run{first, std::min(rows.end, first + vectors_per_float_sum)};
    int64_t channel = 0;
    for (; channel + 4 * lanes <= channels; channel += 4 * lanes)
      sum_columns<Count, 4>(run, channels, channel, totals, pitch, terms);
    for (; channel + 2 * lanes <= channels; channel += 2 * lanes)
      sum_columns<Count, 2>(run, channels, channel, totals, pitch, terms);
    for (; channel < channels; channel += lanes) sum_columns<Count, 1>(run, channels, channel, totals, pitch, terms);
  }
}

/// For channels-first data: a vector holds values of one channel.
template <int Count, class Terms>
HWY_INLINE void sum_within_channels(Share lines, AxisSplit split, double* totals, int64_t pitch, const Terms& terms) {
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const int64_t channel = line % split.size;
    for (int64_t first = 0; first < split.inner; first += vectors_per_float_sum * lanes) {
      const int64_t last = std::min(split.inner, first + vectors_per_float_sum * lanes);
      Vec sums[Count];
      for (Vec& sum : sums) sum = zero();
      for (int64_t i = first; i < last; i += lanes) {
        const auto values = terms(line * split.inner + i, WithinChannel{channel});
        for (int k = 0; k < Count; ++k) sums[k] = sums[k] + hn::IfThenElseZero(first_lanes(last - i), values[k]);
      }
      for (int k = 0; k < Count; ++k) totals[k * pitch + channel] += lane_sum(sums[k]);
    }
  }
}

/// terms(offset, reader) gives `Count` vectors to add up; finish(channel, totals) receives each channel's sums.
template <int Count, class Terms, class Finish>
void channel_sums(AxisSplit split, const Terms& terms, const Finish& finish) {
  const bool across = split.inner == 1;
  const int64_t items = across ? split.outer : split.outer * split.size;
  const int parts = part_count(items, Count * (across ? split.size : split.inner));
  const int64_t pitch = round_up(split.size, cache_line_floats);
  const Scratch<double> totals(parts * Count * pitch, 0.0);
  parallel_parts(parts, items, [&](Share share) {
    double* own = &totals[share.part * Count * pitch];
    if (across) {
      sum_across_channels<Count>(share, split.size, own, pitch, terms);
    } else {
      sum_within_channels<Count>(share, split, own, pitch, terms);
    }
  });
  for (int64_t channel = 0; channel < split.size; ++channel) {
    std::array<double, Count> sums{};
    for (int row = 0; row < parts * Count; ++row) sums[row % Count] += totals[row * pitch + channel];
    finish(channel, sums);
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
