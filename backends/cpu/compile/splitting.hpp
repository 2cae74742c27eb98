// Which ops can run on a tile of the batch at a time. A sample is an equal slab of the first axis, whatever that axis
// means, and an op's `run` takes its sizes from its operands.
#pragma once

#include <tarn/ir/program.hpp>

namespace tarn::cpu {

/// How a node's outputs come from those of its tiles.
enum class Merge {
  concatenation,
  sum,
  accumulation,  ///< A sum that the kernel adds each tile to by itself.
  moments        ///< A mean and a variance.
};

struct TiledNode {
  ir::Node node;
  std::vector<bool> is_split;  ///< For each input; the others are read whole.
  Merge merge = Merge::concatenation;
};

/// A lowered kernel whose first input and output hold any number of samples, and whose other inputs are weights.
class PerSampleKernel : public virtual ir::Kernel {};

/// A lowered kernel whose one output is a sum over the samples of all its inputs.
class AccumulatingKernel : public virtual ir::Kernel {
 public:
  virtual void add_to(std::span<const In> inputs, Out sums) const = 0;
};

/// Nothing if the op mixes samples, or its operands do not divide into `samples`.
std::optional<TiledNode> split_into_samples(const ir::Node& node, int64_t samples);

}  // namespace tarn::cpu
