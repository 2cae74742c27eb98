#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "autograd/ops/fused_op.hpp"
#include "autograd/ops/indices.hpp"

namespace tarn {
namespace {

/// Along the last axis.
class Softmax final : public LeadingAxesOp {
 public:
  explicit Softmax(bool take_log) : take_log_(take_log) {}

  std::string_view name() const override { return take_log_ ? "log_softmax" : "softmax"; }
  ir::Kind kind() const override { return ir::Softmax{take_log_}; }
  Specs infer(const Specs& in) const override { return in; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.softmax(take_log_, in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& y = call.outputs[0];
    const Tensor& g = call.upstream[0];
    return {take_log_ ? g - ops::exp(y) * ops::sum(g, -1, true) : y * (g - ops::sum(g * y, -1, true))};
  }

 private:
  bool take_log_;
};

class CrossEntropyGradient final : public FusedOp {
 public:
  std::string_view name() const override { return "cross_entropy_gradient"; }
  ir::Kind kind() const override { return ir::CrossEntropyGradient{}; }
  Specs infer(const Specs& in) const override { return {in[ir::CrossEntropyGradient::logits]}; }

  Tensors unfused(const Tensors& in) const override {
    using enum ir::CrossEntropyGradient::Operand;
    const Tensor factors = ops::expand_dims(in[upstream], 1);
    return {ops::softmax(in[logits]) * factors -
            ops::scatter_add(factors, ops::expand_dims(in[labels], 1), 1, in[logits].shape()[1])};
  }
};

class CrossEntropy final : public FusedOp {
 public:
  std::string_view name() const override { return "cross_entropy"; }
  ir::Kind kind() const override { return ir::CrossEntropy{}; }
  Specs infer(const Specs& in) const override {
    return {{in[ir::CrossEntropy::labels].shape, in[ir::CrossEntropy::logits].dtype}};
  }

  Tensors unfused(const Tensors& in) const override {
    const Tensor labels = ops::expand_dims(in[ir::CrossEntropy::labels], 1);
    return {-ops::squeeze(ops::take_along_axis(ops::log_softmax(in[ir::CrossEntropy::logits]), labels, 1), 1)};
  }

  Tensors vjp(const Pullback& call) const override {
    Tensors inputs = call.inputs;
    inputs.push_back(call.upstream[0]);
    return apply_fused(std::make_shared<CrossEntropyGradient>(), inputs);
  }
};

Tensor along_axis(bool take_log, const Tensor& logits, int64_t axis) {
  in_context("softmax", [&] { logits.shape().resolve_axis(axis); });
  return ops::move_axis(apply_op<Softmax>({ops::move_axis(as_float(logits), axis, -1)}, take_log), -1, axis);
}

}  // namespace

namespace ops {

Tensor softmax(const Tensor& logits, int64_t axis) { return along_axis(false, logits, axis); }
Tensor log_softmax(const Tensor& logits, int64_t axis) { return along_axis(true, logits, axis); }

Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels) {
  return in_context("softmax_cross_entropy", [&] {
    if (labels.rank() == logits.rank()) {
      const Tensor scores = log_softmax(logits);
      expect_shape("the label tensor", labels.shape(), logits.shape());
      // A class that a logit of minus infinity rules out costs nothing unless it is asked for.
      return -sum(where(equal(labels, 0), maximum(scores, std::numeric_limits<float>::lowest()), scores) * labels, -1);
    }
    expect_shape("the label tensor", labels.shape(), logits.shape().slice(0, logits.rank() - 1));
    if (logits.shape()[-1] == 0) fail("the logits of shape {} have no classes", logits.shape());
    const int64_t rows = labels.shape().size();
    const Tensors inputs{view_as(as_float(logits), {rows, logits.shape()[-1]}), view_as(as_indices(labels), {rows})};
    return view_as(apply_fused(std::make_shared<CrossEntropy>(), inputs)[0], labels.shape());
  });
}

}  // namespace ops
}  // namespace tarn
