#include "autograd/capture/rewriter.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

bool is_binary(const Node& node, Binary code) {
  const auto* binary = node.as<form::BinaryCode>();
  return binary != nullptr && binary->code == code && node.inputs[0].shape == node.inputs[1].shape;
}

/// The inputs of the plain batch normalization that gives `ref` and nothing else; none if there is no such node.
Refs norm_inputs(Rewriter& rewriter, const Ref& ref) {
  const std::optional<Node> node = rewriter.private_producer<form::Norm>(ref);
  const bool is_plain = node && node->as<form::Norm>()->step == form::Norm::apply && !node->as<form::Norm>()->relu &&
                        node->inputs.size() == 5;
  return is_plain ? node->inputs : Refs();
}

Refs with_relu(Rewriter& rewriter, const Ref& x) {
  if (const std::optional<Node> node = rewriter.private_producer<form::Conv>(x)) {
    const form::Conv& conv = *node->as<form::Conv>();
    return conv.pass == form::Conv::forward ? rewriter.emit(conv_op(conv.spec, true), node->inputs) : Refs();
  }
  Refs inputs = norm_inputs(rewriter, x);
  const std::optional<Node> sum = rewriter.private_producer<form::BinaryCode>(x);
  for (int side = 0; side < 2 && inputs.empty() && sum && is_binary(*sum, Binary::add); ++side) {
    inputs = norm_inputs(rewriter, sum->inputs[side]);
    if (!inputs.empty()) inputs.push_back({sum->inputs[1 - side].value, inputs[0].shape});
  }
  return inputs.empty() ? inputs : rewriter.emit(fused_norm_op(true), inputs);
}

std::optional<Node> max_pool_gradient_behind(Rewriter& rewriter, const Ref& ref) {
  std::optional<Node> node = rewriter.producer<form::Pool>(ref);
  return node && node->as<form::Pool>()->kind == form::Pool::max && node->as<form::Pool>()->is_gradient ? node
                                                                                                        : std::nullopt;
}

/// A cell gets a gradient only as the maximum of a window, so it is positive exactly if that maximum is.
Refs masked_before_unpooling(Rewriter& rewriter, const Ref& gradient, const Ref& activation) {
  const std::optional<Node> spread = max_pool_gradient_behind(rewriter, gradient);
  const std::optional<Node> pool = spread ? rewriter.producer<form::Pool>(spread->inputs[1]) : std::nullopt;
  if (!pool || pool->inputs[0].value != activation.value) return {};
  const auto masked = [&](const Tensors& in) {
    return tarn::apply(spread->op, {keep_where_positive(in[0], in[2]), in[1]});
  };
  return rewriter.emit(masked,
                       {spread->inputs[0], spread->inputs[1], {pool->outputs[0].value, spread->inputs[0].shape}});
}

/// Unpooling moves values within their channel, so it changes no channel's total.
Refs summed_before_unpooling(Rewriter& rewriter, const Ref& x, const form::Reduce& reduce) {
  const std::optional<Node> spread = max_pool_gradient_behind(rewriter, x);
  if (!spread || reduce.code != Reduction::sum || spread->as<form::Pool>()->spec.axes.channels_first) return {};
  const Ref& pooled = spread->inputs[0];
  const AxisSplit split = split_at(x.shape, reduce.first, reduce.last);
  if (split.outer != 1 || split.inner != pooled.shape[-1]) return {};
  return rewriter.emit(
      [&](const Tensors& in) {
        return Tensors{ops::sum(ops::reshape(in[0], {-1, split.inner}), 0)};
      },
      {pooled});
}

}  // namespace

void fuse(Program& program) {
  Rewriter rewriter(program);
  rewriter.run([&](const Node& node) -> Refs {
    const auto* unary = node.as<form::UnaryCode>();
    if (unary != nullptr && unary->code == Unary::relu) return with_relu(rewriter, node.inputs[0]);
    if (is_binary(node, Binary::keep_where_positive))
      return masked_before_unpooling(rewriter, node.inputs[0], node.inputs[1]);
    if (const auto* reduce = node.as<form::Reduce>()) return summed_before_unpooling(rewriter, node.inputs[0], *reduce);
    return {};
  });
}

}  // namespace tarn::capture
