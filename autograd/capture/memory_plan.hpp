#pragma once

#include "autograd/capture/program.hpp"

namespace tarn::capture {

struct MemoryPlan {
  std::vector<int64_t> offsets;  ///< For each value that has a place.
  int64_t bytes = 0;
};

/// Places the outputs of `nodes` in one block, sharing memory between values whose lives do not overlap. `sizes` gives
/// each value's bytes, or 0 for one that lives elsewhere. Those in `kept` live to the end.
MemoryPlan plan_memory(const Nodes& nodes, const std::vector<int64_t>& sizes, const std::vector<size_t>& kept);

}  // namespace tarn::capture
