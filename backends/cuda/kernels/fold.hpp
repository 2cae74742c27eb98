// Reductions, in a fixed order and in one launch. A Fold has
//
//   Total, none(), and join(a, b), which is associative and commutative;
//   terms(result), a function that gives the Total of each term of that result;
//   finish(result, total).
//
// It may also have write(result, term, total), which is then called for every term, as softmax needs.
#pragma once

#include <bit>

#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {

struct FoldShape {
  int64_t results;
  int64_t terms;
  /// The results that lie side by side in memory, or 1 if a result's own terms do. Neighbouring threads follow suit.
  int64_t neighbours;
  int64_t term_cost = 1;  ///< In loads.
};

template <class Fold>
concept WritesTerms = requires {
  &Fold::write;
};

/// A block takes 2^width_bits results with 2^depth_bits threads each, and one of `splits` shares of their terms. The
/// last of a result's blocks to finish joins the totals of all.
template <class Fold>
struct FoldBlock {
  using Total = typename Fold::Total;
  Fold fold;
  int64_t results;
  int64_t terms;
  bool is_along;  ///< Whether neighbouring threads take neighbouring terms.
  int16_t width_bits;
  int16_t depth_bits;
  Divisor splits{};
  Total* partials = nullptr;  ///< (splits, results), if there are several.
  unsigned* counters = nullptr;

  int64_t groups() const { return ((results - 1) >> width_bits) + 1; }

  TARN_DEVICE void operator()(int64_t block) const {
    int64_t group = block;
    const int64_t split = splits.divmod(group);
    const int64_t depth = int64_t{1} << depth_bits;
    PerThread<Total> totals;
    join_terms(group, totals, [&](int64_t result, int row) {
      return chain(fold.terms(result), split * depth + row, splits.value() * depth, terms);
    });
    if (splits.value() > 1) {
      visit(group, [&](int thread, int64_t result, int row) {
        if (row == 0) partials[split * results + result] = totals[thread];
      });
      if (!is_last_to_arrive(counters + group, splits.value())) return;
      join_terms(group, totals, [&](int64_t result, int row) {
        return chain([&](int64_t other) { return partials[other * results + result]; }, row, depth, splits.value());
      });
    }
    visit(group, [&](int thread, int64_t result, int row) {
      if (row == 0) fold.finish(result, totals[thread]);
      if constexpr (WritesTerms<Fold>) {
        for (int64_t j = row; j < terms; j += depth) fold.write(result, j, totals[thread]);
      }
    });
  }

 private:
  /// Calls work(thread, its result, its place among that result's threads) for each thread that has a result.
  template <class Work>
  TARN_DEVICE void visit(int64_t group, const Work& work) const {
    each_thread_alone([&](int thread) {
      const int row = is_along ? thread & ((1 << depth_bits) - 1) : thread >> width_bits;
      const int column = is_along ? thread >> depth_bits : thread & ((1 << width_bits) - 1);
      const int64_t result = (group << width_bits) + column;
      if (result < results) work(thread, result, row);
    });
  }

  template <class Term>
  TARN_DEVICE Total chain(const Term& term, int64_t first, int64_t step, int64_t end) const {
    Total total = fold.none();
    TARN_UNROLL_FOUR
    for (int64_t j = first; j < end; j += step) total = fold.join(total, term(j));
    return total;
  }

  template <class OwnTotal>
  TARN_DEVICE void join_terms(int64_t group, PerThread<Total>& totals, const OwnTotal& own_total) const {
    each_thread_alone([&](int thread) { totals[thread] = fold.none(); });
    visit(group, [&](int thread, int64_t result, int row) { totals[thread] = own_total(result, row); });
    join_threads(fold, totals, is_along ? 1 : 1 << width_bits, 1 << depth_bits);
  }
};

/// ceil(log2(count)), and no more than `most`.
inline int bits_for(int64_t count, int most) {
  return std::min(most, static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))));
}

/// With all of a result's terms in one block.
template <class Fold>
FoldBlock<Fold> unsplit_fold(FoldShape shape, const Fold& fold) {
  constexpr int64_t least_loads_per_thread = 4;
  const bool is_along = shape.neighbours == 1;
  const int64_t threads = pieces(shape.terms, pieces(least_loads_per_thread, shape.term_cost));
  const int depth_bits = bits_for(threads, block_bits - bits_for(shape.neighbours, warp_bits));
  return {fold,
          shape.results,
          shape.terms,
          is_along,
          static_cast<int16_t>(block_bits - depth_bits),
          static_cast<int16_t>(depth_bits)};
}

inline int64_t split_count(FoldShape shape, int64_t groups, int depth_bits) {
  constexpr int64_t least_loads_to_split = 32;
  constexpr int64_t loads_per_thread = 8;
  constexpr int64_t longest_chain = 256;
  constexpr int64_t most_partials_per_thread = 64;  // The last block reads them alone.
  const int64_t loads = (shape.terms >> depth_bits) * std::min(shape.term_cost, loads_per_thread);
  if (loads < least_loads_to_split || groups > Context::counter_count) return 1;
  const int64_t to_fill_gpu = std::min(busy_blocks / groups, loads / loads_per_thread);
  // Long chains of additions lose digits, so they are split even when there are blocks enough.
  return std::max({std::min(to_fill_gpu, most_partials_per_thread << depth_bits), loads / longest_chain, int64_t{1}});
}

/// With `may_split`, it may use the context's workspace.
template <class Fold>
void launch_fold(Context& context, FoldShape shape, const Fold& fold, bool may_split = true) {
  using Total = typename Fold::Total;
  const Context::Session session(context);
  FoldBlock<Fold> block = unsplit_fold(shape, fold);
  const int64_t splits = may_split && !WritesTerms<Fold> ? split_count(shape, block.groups(), block.depth_bits) : 1;
  if (splits > 1) {
    block.splits = splits;
    block.partials = static_cast<Total*>(context.workspace({splits * shape.results * int64_t{sizeof(Total)}})[0]);
    block.counters = context.counters();
  }
  launch_blocks(context, block.groups() * splits, block);
}

/// What folds that add floats share.
struct FloatSum {
  using Total = float;
  TARN_HOST_DEVICE static float none() { return 0; }
  TARN_HOST_DEVICE static float join(float a, float b) { return a + b; }
};

/// The same for one result in each lane.
template <int Lanes>
struct LaneSums {
  using Total = Floats<Lanes>;
  TARN_HOST_DEVICE static Total none() { return splat<Lanes>(0); }
  TARN_HOST_DEVICE static Total join(const Total& a, const Total& b) { return a + b; }
};

/// The same for two sums that are taken together.
template <int Lanes>
struct PairedSums {
  struct Total {
    Floats<Lanes> plain;
    Floats<Lanes> weighted;
  };
  TARN_HOST_DEVICE static Total none() { return {splat<Lanes>(0), splat<Lanes>(0)}; }
  TARN_HOST_DEVICE static Total join(const Total& a, const Total& b) {
    return {a.plain + b.plain, a.weighted + b.weighted};
  }
};

}  // namespace tarn::cuda
