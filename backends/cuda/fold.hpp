// Reductions, in a fixed order and without atomics. A Fold has
//
//   Total, none(), and join(a, b), which is associative and commutative;
//   terms(result), a function that gives the Total of each term of that result;
//   finish(result, total).
#pragma once

#include <bit>

#include "backends/cuda/launch.hpp"

namespace tarn::cuda {

struct FoldShape {
  int64_t results;
  int64_t terms;
  /// The results that lie side by side in memory, or 1 if a result's own terms do. Neighbouring threads follow suit.
  int64_t neighbours;
  int64_t term_cost = 1;  ///< In loads.
};

/// A block takes 2^width_bits results with 2^depth_bits threads each, and one of `splits` shares of their terms.
///
/// In phase 0 each thread joins its own terms. Each later phase halves a result's threads, as a tree reduction does:
/// with 4 threads, phase 1 joins (0, 2) and (1, 3), and phase 2 joins (0, 1). Thread 0 then has the total.
template <class Fold>
struct FoldBlock {
  using Shared = typename Fold::Total;
  Fold fold;
  FoldShape shape;
  int width_bits;
  int depth_bits;
  Divisor splits;
  Shared* partials;  ///< (splits, results), if there are several.

  TARN_HOST_DEVICE int phases() const { return depth_bits + 1; }

  TARN_HOST_DEVICE void operator()(int64_t block, int thread, int phase, Shared* shared) const {
    const bool is_along = shape.neighbours == 1;
    const int row = is_along ? thread & ((1 << depth_bits) - 1) : thread >> width_bits;
    const int column = is_along ? thread >> depth_bits : thread & ((1 << width_bits) - 1);
    const int64_t split = splits.divmod(block);
    const int64_t result = (block << width_bits) + column;
    if (result >= shape.results) return;
    if (phase == 0) {
      shared[thread] = own_terms(result, (split << depth_bits) + row);
    } else {
      const int half = 1 << (depth_bits - phase);
      if (row < half) {
        shared[thread] = fold.join(shared[thread], shared[thread + (is_along ? half : half << width_bits)]);
      }
    }
    if (phase < depth_bits || row > 0) return;
    if (splits.value() == 1) {
      fold.finish(result, shared[thread]);
      return;
    }
    partials[split * shape.results + result] = shared[thread];
  }

  TARN_HOST_DEVICE Shared own_terms(int64_t result, int64_t first) const {
    const auto term = fold.terms(result);
    Shared total = fold.none();
    for (int64_t j = first; j < shape.terms; j += splits.value() << depth_bits) total = fold.join(total, term(j));
    return total;
  }
};

/// The second pass of a split reduction: a Fold whose terms are the partial totals.
template <class Fold>
struct JoinSplits {
  using Total = typename Fold::Total;
  Fold fold;
  const Total* partials;
  int64_t results;

  struct Terms {
    const Total* first;
    int64_t step;
    TARN_HOST_DEVICE Total operator()(int64_t split) const { return first[split * step]; }
  };
  TARN_HOST_DEVICE Total none() const { return fold.none(); }
  TARN_HOST_DEVICE Total join(const Total& a, const Total& b) const { return fold.join(a, b); }
  TARN_HOST_DEVICE Terms terms(int64_t result) const { return {partials + result, results}; }
  TARN_HOST_DEVICE void finish(int64_t result, const Total& total) const { fold.finish(result, total); }
};

/// ceil(log2(count)), and no more than `most`.
inline int bits_for(int64_t count, int most) {
  return std::min(most, static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))));
}

/// With `may_split`, it may use the context's workspace.
template <class Fold, bool IsLast = false>
void launch_fold(Context& context, FoldShape shape, const Fold& fold, bool may_split = true) {
  constexpr int block_bits = 8;
  static_assert(1 << block_bits == block_threads);
  constexpr int warp_bits = 5;
  constexpr int64_t busy_blocks = 1024;  // Enough to fill a GPU.
  constexpr int64_t least_terms_to_split = 32;
  constexpr int64_t longest_chain = 256;
  constexpr int64_t terms_per_thread = 8;
  const Context::Session session(context);
  const int wanted_bits = bits_for(shape.term_cost >= 4 ? shape.terms : (shape.terms + 3) / 4, block_bits);
  const int depth_bits =
      shape.neighbours == 1 ? wanted_bits : std::min(wanted_bits, block_bits - bits_for(shape.neighbours, warp_bits));
  const int width_bits = block_bits - depth_bits;
  const int64_t groups = ((shape.results - 1) >> width_bits) + 1;
  const int64_t per_thread = (shape.terms >> depth_bits) * std::min(shape.term_cost, terms_per_thread);
  // Long chains of additions lose digits, so they are split even when there are blocks enough.
  const int64_t useful =
      std::max(std::min(busy_blocks / groups, per_thread / terms_per_thread), per_thread / longest_chain);
  const int64_t splits = IsLast || !may_split || per_thread < least_terms_to_split ? 1 : std::max<int64_t>(useful, 1);

  using Total = typename Fold::Total;
  auto* partials =
      splits == 1
          ? nullptr
          : static_cast<Total*>(context.workspace({splits * shape.results * static_cast<int64_t>(sizeof(Total))})[0]);
  launch_blocks(context, groups * splits, FoldBlock<Fold>{fold, shape, width_bits, depth_bits, splits, partials});
  if constexpr (!IsLast) {
    if (splits > 1) {
      launch_fold<JoinSplits<Fold>, true>(context, {shape.results, splits, std::min<int64_t>(shape.results, 4)},
                                          {fold, partials, shape.results});
    }
  }
}

/// What folds that add floats share.
struct FloatSum {
  using Total = float;
  TARN_HOST_DEVICE static float none() { return 0; }
  TARN_HOST_DEVICE static float join(float a, float b) { return a + b; }
};

}  // namespace tarn::cuda
