// The horizontal pass of pooling, for any reduction whose result does not depend on the order of its taps.
//
// A Row is one folded input row with its reduction. SumRow is the plainest. It offers:
//
//   Value                 a vector of partial results
//   at(offset)            loads neighbouring elements, and gather(offsets) one for each lane
//   merge(a, b)           the reduction, and none() the value of an empty window
//   merge_first(mask, b)  starts the lanes in the mask, and merge_if(mask, a, b) continues them
//   Spill                 stores a Value, so that its lanes can be read as a Row

#if defined(TARN_CPU_ROW_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_CPU_ROW_POOL_INL
#undef TARN_CPU_ROW_POOL_INL
#else
#define TARN_CPU_ROW_POOL_INL
#endif

#include "backends/cpu/pooling/row_table.hpp"
#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Longer runs are halved, so that a sum's error grows with the logarithm of its length.
inline constexpr int64_t longest_chain = 32;

template <class Row>
HWY_INLINE typename Row::Value merge_chain(const Row& row, int64_t source, int64_t step, int64_t taps) {
  auto total = row.at(source);
  for (int64_t tap = 1; tap < taps; ++tap) total = Row::merge(total, row.at(source + tap * step));
  return total;
}

template <class Row>
HWY_NOINLINE void merge_halves(const Row& row, int64_t source, int64_t step, int64_t taps, typename Row::Value& total) {
  if (taps <= longest_chain) {
    total = merge_chain(row, source, step, taps);
    return;
  }
  auto second = Row::none();
  merge_halves(row, source, step, taps / 2, total);
  merge_halves(row, source + taps / 2 * step, step, taps - taps / 2, second);
  total = Row::merge(total, second);
}

template <class Row>
HWY_INLINE typename Row::Value merge_dense(const Row& row, int64_t source, int64_t step, int64_t taps) {
  if (HWY_LIKELY(taps <= longest_chain)) return taps == 0 ? Row::none() : merge_chain(row, source, step, taps);
  auto total = Row::none();
  merge_halves(row, source, step, taps, total);
  return total;
}

template <class Row>
HWY_INLINE typename Row::Value merge_gathered(const Row& row, const RowTable& table, const Run& run) {
  IntVec offsets = load(&table.first_taps[run.source]);
  const IntVec counts = load(&table.tap_counts[run.source]);
  auto total = Row::merge_first(hn::RebindMask(Floats(), hn::Gt(counts, splat_int(0))), row.gather(offsets));
  for (int64_t tap = 1; tap < run.taps; ++tap) {
    const auto inside = hn::Gt(counts, splat_int(tap));
    offsets = offsets + hn::IfThenElseZero(inside, splat_int(table.tap_step));
    total = Row::merge_if(hn::RebindMask(Floats(), inside), total, row.gather(offsets));
  }
  return total;
}

/// Reduces one long window of few channels. Stepping by a multiple of the channel count keeps each lane on one channel.
/// With 8 lanes and 3 channels, each step takes in 2 pixels. The 2 partial results are then merged, and last any pixel
/// that is left over.
template <class Row>
HWY_INLINE typename Row::Value merge_along(const Row& row, int64_t channels, const Run& run) {
  const int64_t pixels = lanes / channels;
  const int64_t steps = run.taps / pixels;
  const typename Row::Spill spill(merge_dense(row, run.source, pixels * channels, steps));
  const auto total = merge_chain(spill.row(), 0, channels, pixels);
  const int64_t rest = run.taps - steps * pixels;
  if (rest == 0) return total;
  return Row::merge(total, merge_chain(row, run.source + steps * pixels * channels, channels, rest));
}

/// Calls finish(run, value) for each run of the output row.
template <class Row, class Finish>
HWY_INLINE void pool_row(const Row row, const RowTable& table, const Finish& finish) {
  const int64_t step = table.tap_step;
  for (const Run& run : table.runs) {
    if (HWY_LIKELY(run.kind == Run::Kind::dense)) {
      finish(run, merge_dense(row, run.source, step, run.taps));
    } else {
      finish(run,
             run.kind == Run::Kind::gathered ? merge_gathered(row, table, run) : merge_along(row, table.channels, run));
    }
  }
}

/// Calls fold(first, size, is_first) over `count` rows in groups of up to four, with `size` a compile-time constant.
/// Few rows at a time keep the reads sequential enough for the prefetcher.
template <class Fold>
HWY_INLINE void in_row_groups(int64_t count, const Fold& fold) {
  for (int64_t first = 0; first < count; first += 4) {
    const auto group = [&](auto size) {
      if (first == 0) {
        fold(first, size, std::true_type());
      } else {
        fold(first, size, std::false_type());
      }
    };
    switch (count - first) {
      case 1: group(std::integral_constant<int, 1>()); break;
      case 2: group(std::integral_constant<int, 2>()); break;
      case 3: group(std::integral_constant<int, 3>()); break;
      default: group(std::integral_constant<int, 4>());
    }
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
