// Software prefetching. A step alternates between kernels that wait for memory and products that leave memory idle. So
// whoever knows what comes next lists it here, and each product fetches a little of the list from its inner loop:
//
//   Prefetcher prefetcher = lookahead.take(depth);
//   for (k = 0; k < depth; ++k) {
//     prefetcher.fetch_line();
//     ...
//   }
//
// A prefetch never faults and changes no result, so a list may be stale, and a product may run past its end.
#pragma once

#include <vector>

#include "backends/cpu/runtime/allocator.hpp"

namespace tarn::cpu {

class Prefetcher {
 public:
  Prefetcher(const void* start, int64_t step) : address_(reinterpret_cast<uintptr_t>(start)), step_(step) {}

  /// Into the second-level cache.
  void fetch_line() {
    constexpr int second_level = 2;
    __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, second_level);  // NOLINT(performance-no-int-to-ptr)
    address_ += step_;
  }

  void skip(int64_t lines) { address_ += lines * step_; }

 private:
  uintptr_t address_;  ///< Not a pointer, since it may leave the array.
  int64_t step_;
};

/// Cache lines in the order that they will be needed.
class PrefetchList {
 public:
  void clear() {
    runs_.clear();
    next_ = 0;
  }

  void add(const void* start, int64_t bytes) {
    runs_.push_back({{start, cache_line_bytes}, ceil_divide(bytes, cache_line_bytes)});
  }

  /// Part of a matrix, one column of lines after the other. The sizes count floats.
  void add_block(const float* start, int64_t rows, int64_t columns, int64_t pitch) {
    for (int64_t column = 0; column < columns; column += cache_line_floats)
      runs_.push_back({{start + column, pitch * int64_t{sizeof(float)}}, rows});
  }

  bool is_done() const { return next_ >= runs_.size(); }
  /// The runs are numbered as they were added.
  void skip_to_run(size_t number) { next_ = std::max(next_, number); }

  Prefetcher take(int64_t lines) {
    Run& run = runs_[next_];
    const Prefetcher taken = run.rest;
    run.rest.skip(lines);
    run.lines -= lines;
    if (run.lines <= 0) ++next_;
    return taken;
  }

 private:
  struct Run {
    Prefetcher rest;
    int64_t lines;
  };
  std::vector<Run> runs_;
  size_t next_ = 0;
};

struct Lookahead {
  PrefetchList weights;      ///< What the running kernel needs next. It comes first.
  PrefetchList activations;  ///< What the sample loop needs next.

  /// With nothing to fetch, the prefetcher stays on a line that is in the cache.
  Prefetcher take(int64_t lines) {
    if (!weights.is_done()) return weights.take(lines);
    return activations.is_done() ? Prefetcher(this, 0) : activations.take(lines);
  }
};

/// This thread's own.
inline Lookahead& lookahead() {
  thread_local Lookahead own;
  return own;
}

inline void prefetch_weights(const float* start, int64_t count) {
  PrefetchList& list = lookahead().weights;
  list.clear();
  list.add(start, count * int64_t{sizeof(float)});
}

}  // namespace tarn::cpu
