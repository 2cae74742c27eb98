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
  size_t first_merged = 0;  ///< The outputs before this one are concatenated, whatever `merge` is.

  bool concatenates(size_t output) const { return merge == Merge::concatenation || output < first_merged; }
};

/// A lowered kernel that knows how its own node splits.
class SplittableKernel : public virtual ir::Kernel {
 public:
  virtual std::optional<TiledNode> split(const ir::Node& node, int64_t samples) const = 0;
  /// Whether computing its result again from its inputs costs less than a store and a load.
  virtual bool is_cheap_to_repeat() const { return false; }
};

/// One whose output is a sum over the samples, and which can add to an earlier sum.
class AccumulatingKernel : public SplittableKernel {
 public:
  virtual void add_to(std::span<const In> inputs, Out sums) const = 0;
};

/// Nothing if the op mixes samples, or its operands do not divide into `samples`.
std::optional<TiledNode> split_into_samples(const ir::Node& node, int64_t samples);

}  // namespace tarn::cpu
