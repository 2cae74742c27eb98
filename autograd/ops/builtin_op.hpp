// What tarn's own ops have beyond the four rules: a kind, by which passes, backends and exporters know them.
#pragma once

#include <tarn/ir/kinds.hpp>
#include <tarn/op.hpp>

namespace tarn {

class Communicator;

class BuiltinOp : public Op {
 public:
  /// It must hold every attribute that `run` uses and that the operands' shapes do not tell.
  virtual ir::Kind kind() const = 0;
  /// For profiles, if it is more than one operation for each element.
  virtual std::optional<double> flops(std::span<const In> /*inputs*/, std::span<const Out> /*outputs*/) const {
    return std::nullopt;
  }
  /// The ranks that a collective talks to.
  virtual Communicator* ranks() const { return nullptr; }
};

/// An op that treats leading axes as batch axes, so that the mapped axis is just one more.
class LeadingAxesOp : public BuiltinOp {
 public:
  Tensors batch(const Batch& call) const override { return tarn::apply(call.op, call.all_stacked()); }
};

/// An op whose inputs broadcast.
class BroadcastingOp : public BuiltinOp {
 public:
  Tensors batch(const Batch& call) const override { return tarn::apply(call.op, call.aligned()); }
};

/// The base of the ops that only change how a tensor is seen. They leave no node in a recording.
class ViewOp : public Op {
 public:
  bool is_view() const final { return true; }
  void run(Backend& /*backend*/, std::span<const In> /*inputs*/, std::span<const Out> /*outputs*/) const final {}
};

/// The operand at `index`, or an absent one if the op was given fewer.
inline In optional_operand(std::span<const In> inputs, size_t index) {
  return index < inputs.size() ? inputs[index] : In();
}

// Ops from their kinds, for passes.
OpPtr make_op(const ir::Cast& cast, DType dtype);
OpPtr make_op(const ir::Conv& conv);
/// It has no gradient if it has a residual or ReLU.
OpPtr make_op(const ir::BatchNorm& norm);
OpPtr make_op(const ir::Pool& pool, bool with_indices);
/// `input_shape` is that of the tensor that was pooled.
OpPtr make_op(const ir::PoolGradient& gradient, const Shape& input_shape);

}  // namespace tarn
