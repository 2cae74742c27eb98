// Ops that can run on a few samples at a time. A sample is an equal slab of the first axis, whatever that axis means.
#pragma once

#include "autograd/capture/program.hpp"

namespace tarn::capture {

/// How a node's outputs come from those of its pieces.
enum class Joining {
  side_by_side,
  sum,
  accumulation,  ///< A sum that the op adds to by itself.
  moments
};

struct LoopedNode {
  Node node;
  std::vector<bool> is_cut;  ///< For each input; the others are read whole.
  Joining joining = Joining::side_by_side;
};

/// Nothing if the op mixes samples, or its operands do not divide into `samples`.
std::optional<LoopedNode> cut_into_samples(const Node& node, int64_t samples);

/// One node that does the work of `body`. `is_read_outside` tells the values that it must give whole.
Node make_sample_loop(Program& program, const std::vector<LoopedNode>& body, int64_t samples,
                      const std::vector<bool>& is_read_outside);

}  // namespace tarn::capture
