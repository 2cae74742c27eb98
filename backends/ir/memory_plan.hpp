#pragma once

#include <tarn/ir/program.hpp>

namespace tarn::ir {

struct MemoryPlan {
  std::vector<int64_t> offsets;  ///< By value, for those that have a place.
  int64_t bytes = 0;
};

/// For speed, values are aligned for a GPU and staggered for the cache. Tight ones are aligned to 16 bytes.
enum class Spacing { for_speed, tight };

/// Places the outputs of `nodes` in one block, sharing memory between values whose lifetimes do not overlap. `sizes`
/// gives each value's bytes, or 0 for one that lives elsewhere. Those in `kept` live to the end.
MemoryPlan plan_memory(const Nodes& nodes, const std::vector<int64_t>& sizes, const std::vector<size_t>& kept,
                       Spacing spacing = Spacing::for_speed);

}  // namespace tarn::ir
