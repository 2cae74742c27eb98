// Evaluates an elementwise expression a block at a time, so that all its temporaries stay in the first-level cache.
#pragma once

#include "backends/cpu/kernels/spans.hpp"
#include "backends/ir/elementwise_fusion.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::cpu {

class ExpressionEvaluator {
 public:
  explicit ExpressionEvaluator(ir::Expression expression);

  const ir::Expression& expression() const { return expression_; }

  /// Of one element, in floats touched.
  int64_t cost() const { return cost_; }

  /// Writes those elements of the result, on this thread. The operands may be a tile of the batch: the outermost run of
  /// each input is as long as it needs to be. The result may lie where an input of its shape does.
  void evaluate(std::span<const In> inputs, Out result, Share elements) const;
  /// All of them, on all threads.
  void run(std::span<const In> inputs, Out result) const;

 private:
  class Pass;

  ir::Expression expression_;
  std::vector<int> blocks_;  ///< By operand: which of the working blocks holds it.
  int block_count_ = 0;
  int64_t cost_ = 1;
};

}  // namespace tarn::cpu
