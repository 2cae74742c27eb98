#include "backends/ir/memory_plan.hpp"

#include <map>
#include <set>

#include "backends/support/arithmetic.hpp"

namespace tarn::ir {
namespace {

/// A best-fit allocator of offsets: it hands out the smallest gap that fits, and otherwise grows at the end.
class Gaps {
 public:
  int64_t take(int64_t size) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best != by_size_.end()) {
      const auto [room, offset] = *best;
      remove(offset);
      if (room > size) add(offset + size, room - size);
      return offset;
    }
    const int64_t offset = absorb_gap_before(end);
    end = checked_add(offset, size);
    return offset;
  }

  void give(int64_t offset, int64_t size) {
    int64_t stop = offset + size;
    if (by_offset_.contains(stop)) stop += remove(stop);
    const int64_t start = absorb_gap_before(offset);
    add(start, stop - start);
  }

  int64_t end = 0;

 private:
  /// Removes the gap that ends at `offset` and gives its start, or gives `offset` if none ends there.
  int64_t absorb_gap_before(int64_t offset) {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return offset;
    const auto [start, size] = *std::prev(next);
    if (start + size != offset) return offset;
    remove(start);
    return start;
  }

  void add(int64_t offset, int64_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// GPU libraries want this alignment.
constexpr int64_t value_alignment = 256;
/// Addresses this far apart meet in the same cache set.
constexpr int64_t aliasing_distance = 4096;

int64_t padded(int64_t bytes, Spacing spacing) {
  constexpr int64_t tight_alignment = 16;
  if (spacing == Spacing::tight) return round_up(bytes, tight_alignment);
  const int64_t stagger = bytes % aliasing_distance == 0 ? value_alignment : 0;
  return round_up(bytes, value_alignment) + stagger;
}

}  // namespace

MemoryPlan plan_memory(const Nodes& nodes, const std::vector<int64_t>& sizes, const std::vector<size_t>& kept,
                       Spacing spacing) {
  constexpr size_t forever = SIZE_MAX;
  std::vector<size_t> last_use(sizes.size(), forever);
  for (size_t n = 0; n < nodes.size(); ++n) {
    for (const Refs* refs : {&nodes[n].inputs, &nodes[n].outputs}) {
      for (const Ref& ref : *refs) {
        if (sizes[ref.value] > 0) last_use[ref.value] = n;
      }
    }
  }
  for (const size_t value : kept) last_use[value] = forever;

  Gaps gaps;
  MemoryPlan plan{std::vector<int64_t>(sizes.size())};
  for (size_t n = 0; n < nodes.size(); ++n) {
    for (const Ref& output : nodes[n].outputs) {
      if (sizes[output.value] > 0) plan.offsets[output.value] = gaps.take(padded(sizes[output.value], spacing));
    }
    for (const Refs* refs : {&nodes[n].inputs, &nodes[n].outputs}) {
      for (const Ref& ref : *refs) {
        if (last_use[ref.value] != n) continue;
        gaps.give(plan.offsets[ref.value], padded(sizes[ref.value], spacing));
        last_use[ref.value] = forever;
      }
    }
  }
  plan.bytes = gaps.end;
  return plan;
}

}  // namespace tarn::ir
