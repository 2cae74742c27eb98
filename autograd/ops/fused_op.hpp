#pragma once

#include "autograd/ops/builtin_op.hpp"

namespace tarn {

/// An op that is defined by other ops, and that a backend may have one kernel for. A new one needs only `name`, `kind`
/// and `unfused`: its shapes, its gradients and its export all come from the unfused form.
class FusedOp : public BuiltinOp {
 public:
  /// The outputs in ordinary ops. It may leave out last outputs that only the op's own `vjp` reads.
  virtual Tensors unfused(const Tensors& inputs) const = 0;

  Specs infer(const Specs& inputs) const override;
  void run(Backend& backend, std::span<const In> inputs, std::span<const Out> outputs) const final;
  Tensors vjp(const Pullback& call) const override;
  Tensors batch(const Batch& call) const override;
};

/// Applies the op if the first input's device has a kernel for it, and otherwise its unfused form.
Tensors apply_fused(const std::shared_ptr<const FusedOp>& op, const Tensors& inputs);

}  // namespace tarn
