#pragma once

#include <tarn/geometry.hpp>

#include <concepts>

#include "backends/support/parallel.hpp"

namespace tarn {

/// Walks N layouts of one block in step, with neighbouring axes merged wherever all layouts allow it.
///
/// Adding a bias of (8) to images of (2, 5, 5, 8) reads strides {200, 40, 8, 1} and {0, 0, 0, 1}. The first three axes
/// merge, which leaves 50 runs of 8 elements.
template <size_t N, template <class> class Allocator = std::allocator>
struct StridedLoop {
  using Offsets = std::array<int64_t, N>;
  struct Axis {
    int64_t size = 1;
    Offsets strides{};
  };

  Offsets origin{};
  std::vector<Axis, Allocator<Axis>> axes;  ///< Outermost first; never empty.

  StridedLoop(const Shape& block, const std::same_as<Layout> auto&... layouts) : origin{layouts.offset...} {
    axes.reserve(block.rank());
    for (int number = 0; number < block.rank(); ++number) {
      Axis axis{block[number], {layouts.strides[number]...}};
      if (axis.size == 1) continue;
      bool merges = !axes.empty();
      for (size_t n = 0; n < N; ++n) {
        merges = merges && axes.back().strides[n] == axis.strides[n] * axis.size;
      }
      if (merges) {
        axis.size *= axes.back().size;
        axes.pop_back();
      }
      axes.push_back(axis);
    }
    if (axes.empty()) axes.emplace_back();
  }

  const Offsets& inner_strides() const { return axes.back().strides; }

  /// Calls run(offsets, length) for runs along the innermost axis, in parallel.
  template <class Run>
  void for_each_run(int64_t cost, const Run& run) const {
    int64_t total = 1;
    for (const Axis& axis : axes) total *= axis.size;
    parallel_for(total, cost, [&](Share share) {
      std::vector<int64_t, Allocator<int64_t>> position(axes.size());
      Offsets at = origin;
      const auto move = [&](size_t axis, int64_t distance) {
        position[axis] += distance;
        for (size_t n = 0; n < N; ++n) at[n] += distance * axes[axis].strides[n];
      };
      const size_t inner = axes.size() - 1;
      int64_t rest = share.begin;
      for (size_t axis = axes.size(); axis-- > 0;) {
        move(axis, rest % axes[axis].size);
        rest /= axes[axis].size;
      }
      for (int64_t left = share.end - share.begin; left > 0;) {
        const int64_t length = std::min(left, axes[inner].size - position[inner]);
        run(at, length);
        left -= length;
        move(inner, length);
        // An axis that has reached its end carries into the next, as the digits of a counter do.
        for (size_t axis = inner; axis > 0 && position[axis] == axes[axis].size; --axis) {
          move(axis, -axes[axis].size);
          move(axis - 1, 1);
        }
      }
    });
  }
};

}  // namespace tarn
