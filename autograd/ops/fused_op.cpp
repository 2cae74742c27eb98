#include "autograd/ops/fused_op.hpp"

#include <tarn/derivatives.hpp>
#include <tarn/vmap.hpp>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {

Specs FusedOp::infer(const Specs& inputs) const {
  const ShapeInference inference;
  Tensors placeholders;
  for (const TensorSpec& input : inputs) placeholders.push_back(TensorData::placeholder(input));
  Specs specs;
  for (const Tensor& output : unfused(placeholders)) specs.push_back(output.spec());
  return specs;
}

void FusedOp::run(Backend& backend, std::span<const In> inputs, std::span<const Out> outputs) const {
  backend.run_fused_kernel(kind(), inputs, outputs);
}

Tensors FusedOp::vjp(const Pullback& call) const {
  Tensors sources;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.wanted[i]) sources.push_back(call.inputs[i]);
  }
  const auto of_sources = [&](const Tensors& given) {
    Tensors inputs = call.inputs;
    auto next = given.begin();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (call.wanted[i]) inputs[i] = *next++;
    }
    return unfused(inputs);
  };
  const Tensors found = tarn::vjp(of_sources, sources).second(call.upstream);
  Tensors gradients(call.inputs.size());
  auto next = found.begin();
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (call.wanted[i]) gradients[i] = *next++;
  }
  return gradients;
}

Tensors FusedOp::batch(const Batch& call) const {
  return vmap([&](const Tensors& inputs) { return unfused(inputs); })(call.all_stacked());
}

Tensors apply_fused(const std::shared_ptr<const FusedOp>& op, const Tensors& inputs) {
  const bool has_kernel = inputs[0].device().backend().has_fused_kernel(op->kind(), inputs[0].dtype());
  return has_kernel ? tarn::apply(op, inputs) : op->unfused(inputs);
}

}  // namespace tarn
