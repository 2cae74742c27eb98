#include <tarn/derivatives.hpp>
#include <tarn/tape.hpp>
#include <tarn/vmap.hpp>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// (value, inputs...) -> value, with a rule that sends its upstream to the inputs.
class CustomGradient final : public ViewOp {
 public:
  explicit CustomGradient(GradientRule rule) : rule_(std::move(rule)) {}

  std::string_view name() const override { return "custom_gradient"; }
  Specs infer(const Specs& in) const override { return {in[0]}; }

  Tensors vjp(const Pullback& call) const override {
    const Tensors inputs(call.inputs.begin() + 1, call.inputs.end());
    Tensors gradients = checked(rule_, inputs, call.outputs[0], call.upstream[0]);
    gradients.emplace(gradients.begin());
    return gradients;
  }

  Tensors batch(const Batch& call) const override {
    return {apply_op<CustomGradient>(call.all_stacked(), vmap(std::bind_front(checked, rule_)))};
  }

 private:
  static Tensors checked(const GradientRule& rule, const Tensors& inputs, const Tensor& output,
                         const Tensor& upstream) {
    Tensors gradients = rule(inputs, output, upstream);
    if (gradients.size() != inputs.size()) {
      fail("the rule gave {} gradients for {} inputs", gradients.size(), inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!gradients[i].defined()) gradients[i] = ops::zeros_like(inputs[i]);
    }
    return gradients;
  }

  GradientRule rule_;
};

}  // namespace

std::pair<Tensors, TensorFunction> detail::linearize(const TensorFunction& function, const Tensors& inputs) {
  Tensors sources;
  for (const Tensor& input : inputs) sources.push_back(fresh_identity(input));
  const auto tape = std::make_shared<GradientTape>(TapeOptions{.watch_accessed_variables = false});
  for (const Tensor& source : sources) tape->watch(source);
  const Tensors outputs = function(sources);
  tape->stop();

  const auto pullback = [tape, sources, outputs](const Tensors& upstream) {
    if (upstream.size() != outputs.size()) {
      fail("vjp: {} upstream tensors for {} results", upstream.size(), outputs.size());
    }
    Tensors targets;
    Tensors seeds;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_floating(outputs[i].dtype())) continue;
      targets.push_back(outputs[i]);
      seeds.push_back(upstream[i]);
    }
    return tape->gradients(targets, sources, seeds);
  };
  return {outputs, pullback};
}

/// A pullback is linear in its upstream, so its own pullback, at any upstream, is the forward derivative.
std::pair<Tensors, Tensors> detail::push_forward(const TensorFunction& function, const Tensors& inputs,
                                                 const Tensors& tangents) {
  if (tangents.size() != inputs.size()) fail("jvp: {} tangents for {} inputs", tangents.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    expect_shape(fmt::format("jvp: tangent {}", i), tangents[i].shape(), inputs[i].shape());
  }
  const auto [outputs, pullback] = linearize(function, inputs);
  Tensors zeros;
  for (const Tensor& output : outputs) zeros.push_back(as_float(ops::zeros_like(output)));
  return {outputs, linearize(pullback, zeros).second(tangents)};
}

/// Row i of a Jacobian is the pullback of the i-th unit vector, and vmap takes all rows at once.
Tensors detail::jacobians(const TensorFunction& function, const Tensors& inputs) {
  const auto linear = linearize(function, inputs);
  const Tensor& y = linear.first[0];
  const Tensor basis = ops::one_hot(ops::arange(y.size(), DType::int64, y.device()), y.size(), {.dtype = y.dtype()});
  Tensors rows = vmap(linear.second)(Tensors{view_as(basis, join({y.size()}, y.shape()))});
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = view_as(rows[i], join(y.shape(), inputs[i].shape()));
  return rows;
}

Tensor detail::with_gradient_rule(const std::function<Tensor()>& compute, const Tensors& inputs,
                                  const GradientRule& rule) {
  Tensors operands = inputs;
  {
    const NoGradient no_gradient;
    operands.insert(operands.begin(), compute());
  }
  return apply_op<CustomGradient>(operands, rule);
}

}  // namespace tarn
