// From a model to a step of the few kinds of node that are written as C.
#pragma once

#include <tarn/model.hpp>

#include "autograd/capture/recording.hpp"
#include "backends/ir/elementwise_fusion.hpp"

namespace tarn::c99 {

/// The kernel of a node that computes an expression. On a product it is an epilogue: the node then has the product's
/// kind and inputs, followed by the expression's inputs without the product.
class FusedExpression final : public ir::Kernel {
 public:
  struct Host {
    size_t input_count;
    size_t place;  ///< Of the product among the expression's inputs.
  };

  explicit FusedExpression(ir::Expression computed, std::optional<Host> product = {})
      : expression(std::move(computed)), host(product) {}

  std::string_view name() const override { return expression.name; }
  Specs infer(const Specs& /*inputs*/) const override { return {expression.spec}; }
  void run(Backend& backend, std::span<const In> inputs, std::span<const Out> outputs) const override;

  const ir::Expression expression;
  const std::optional<Host> host;
};

/// One sample's prediction in float32, with the weights as constants. No convolution has padding or a ReLU, and no
/// product has a transposed operand.
capture::Recording lowered_prediction(const Model& model);

}  // namespace tarn::c99
