#include <tarn/op.hpp>
#include <tarn/ops/shape.hpp>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"

namespace tarn {

Tensor Batch::stacked(size_t index) const {
  const Tensor& input = inputs.at(index);
  return mapped[index] ? input : ops::broadcast_to(input, join({size}, input.shape()));
}

Tensors Batch::all_stacked() const {
  Tensors result;
  for (size_t i = 0; i < inputs.size(); ++i) result.push_back(stacked(i));
  return result;
}

Tensors Batch::aligned() const {
  int rank = 0;
  for (size_t i = 0; i < inputs.size(); ++i) rank = std::max(rank, inputs[i].rank() + (mapped[i] ? 0 : 1));
  Tensors result = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    while (mapped[i] && result[i].rank() < rank) result[i] = ops::expand_dims(result[i], 1);
  }
  return result;
}

Tensors Op::vjp(const Pullback& /*call*/) const { fail("the op has no gradient rule"); }

Tensors Op::batch(const Batch& call) const {
  Tensors results;
  Tensors slices = call.inputs;
  // With no slice to run, only shape inference can tell the outputs.
  if (call.size == 0) {
    for (size_t i = 0; i < slices.size(); ++i) {
      if (call.mapped[i]) slices[i] = TensorData::placeholder({slices[i].shape().from(1), slices[i].dtype()});
    }
    for (const TensorSpec& spec : infer_outputs(*this, slices)) {
      results.push_back(ops::zeros(join({0}, spec.shape), spec.dtype, call.inputs[0].device()));
    }
    return results;
  }
  std::vector<Tensors> parts;
  for (int64_t slice = 0; slice < call.size; ++slice) {
    for (size_t i = 0; i < slices.size(); ++i) {
      if (call.mapped[i]) slices[i] = ops::squeeze(ops::slice(call.inputs[i], {{slice, slice + 1}}), 0);
    }
    const Tensors outputs = tarn::apply(call.op, slices);
    parts.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(outputs[i]);
  }
  for (const Tensors& part : parts) results.push_back(ops::stack(part));
  return results;
}

}  // namespace tarn
