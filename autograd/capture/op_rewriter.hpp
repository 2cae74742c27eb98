#pragma once

#include <tarn/ir/rewriter.hpp>

#include "autograd/capture/recording.hpp"
#include "autograd/core/op_kernel.hpp"

namespace tarn::capture {

/// A rewriter whose rules write their replacements in ordinary ops.
class OpRewriter : public ir::Rewriter {
 public:
  explicit OpRewriter(Recording& recording) : Rewriter(recording.program), recording_(recording) {}

  ir::Refs emit_ops(const TensorFunction& function, const ir::Refs& inputs) {
    return trace_into(recording_, function, inputs);
  }

  ir::Refs emit_op(const OpPtr& op, const ir::Refs& inputs) {
    return emit_ops([&](const Tensors& tensors) { return tarn::apply(op, tensors); }, inputs);
  }

 private:
  Recording& recording_;
};

}  // namespace tarn::capture
