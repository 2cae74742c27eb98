#include "autograd/capture/memory_plan.hpp"

#include <map>
#include <set>

#include "backends/support/arithmetic.hpp"

namespace tarn::capture {
namespace {

/// Hands out the smallest gap that fits, and else grows at the end.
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
    int64_t offset = end;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end)
      remove(offset = by_offset_.rbegin()->first);
    end = checked_add(offset, size);
    return offset;
  }

  void give(int64_t offset, int64_t size) {
    if (by_offset_.contains(offset + size)) size += remove(offset + size);
    auto before = by_offset_.lower_bound(offset);
    if (before != by_offset_.begin() && (--before, before->first + before->second == offset))
      size += remove(offset = before->first);
    add(offset, size);
  }

  int64_t end = 0;

 private:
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

/// GPU libraries want this alignment. The extra keeps tensors of equal size from meeting in the same cache sets.
int64_t padded(int64_t bytes) { return round_up(bytes, 256) + (bytes % 4096 == 0 ? 256 : 0); }

}  // namespace

MemoryPlan plan_memory(const Nodes& nodes, const std::vector<int64_t>& sizes, const std::vector<size_t>& kept) {
  constexpr size_t forever = SIZE_MAX;
  std::vector<size_t> last_use(sizes.size(), forever);
  for (size_t n = 0; n < nodes.size(); ++n) {
    for (const Ref& input : nodes[n].inputs) last_use[input.value] = last_use[input.value] == forever ? forever : n;
    for (const Ref& output : nodes[n].outputs) last_use[output.value] = sizes[output.value] > 0 ? n : forever;
  }
  for (const size_t value : kept) last_use[value] = forever;

  Gaps gaps;
  MemoryPlan plan{std::vector<int64_t>(sizes.size())};
  for (size_t n = 0; n < nodes.size(); ++n) {
    for (const Ref& output : nodes[n].outputs) {
      if (sizes[output.value] > 0) plan.offsets[output.value] = gaps.take(padded(sizes[output.value]));
    }
    for (const Refs* refs : {&nodes[n].inputs, &nodes[n].outputs}) {
      for (const Ref& ref : *refs) {
        if (last_use[ref.value] != n) continue;
        gaps.give(plan.offsets[ref.value], padded(sizes[ref.value]));
        last_use[ref.value] = forever;
      }
    }
  }
  plan.bytes = gaps.end;
  return plan;
}

}  // namespace tarn::capture
