// Brings targets and sample weights into the shapes that losses and metrics compute with.

#include <tarn/mask.hpp>

#include "autograd/ops/indices.hpp"
#include "framework/training/rules.hpp"

namespace tarn {

Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred) {
  if (!compatible(y_true.shape(), y_pred.shape()) && !compatible(join(y_true.shape(), {1}), y_pred.shape())) {
    fail("the targets have shape {}; expected that of the model's output, {}", y_true.shape(), y_pred.shape());
  }
  return view_as(y_true.to(y_pred.dtype()), y_pred.shape());
}

Tensor class_targets(const Tensor& y_true, const Tensor& y_pred, int64_t axis) {
  const int class_axis = y_pred.shape().resolve_axis(axis);
  const Shape rows = join(y_pred.shape().slice(0, class_axis), y_pred.shape().from(class_axis + 1));
  if (!compatible(y_true.shape(), rows) && !compatible(y_true.shape(), y_pred.shape().with(class_axis, 1))) {
    fail("the labels have shape {}; expected class numbers of shape {}{}", y_true.shape(), rows,
         compatible(y_true.shape(), y_pred.shape()) ? ". For one-hot rows, use categorical_crossentropy" : "");
  }
  return view_as(as_indices(y_true), rows);
}

Tensor mask_for(const Tensor& values, const Tensor& y_pred) {
  Tensor mask = mask_of(y_pred);
  if (!mask.defined() || values.rank() < mask.rank()) return {};
  if (!compatible(mask.shape(), values.shape().slice(0, mask.rank()))) {
    fail("the output's mask has shape {}, which does not fit values of shape {}", mask.shape(), values.shape());
  }
  while (mask.rank() < values.rank()) mask = ops::expand_dims(mask, -1);
  return ops::broadcast_to(mask, values.shape());
}

Tensor weights_for(const Tensor& values, const Tensor& sample_weight) {
  if (!sample_weight.defined()) return ops::ones_like(values);
  if (values.rank() == 0 && sample_weight.size() > 1)
    fail("sample weights need one value for each sample, but the function gives one for the whole batch");
  Tensor weights = sample_weight.to(values.dtype());
  if (weights.rank() == values.rank() + 1 && weights.shape()[-1] == 1) weights = ops::squeeze(weights, -1);
  while (weights.rank() < values.rank()) weights = ops::expand_dims(weights, -1);
  return in_context("the sample weights", [&] { return ops::broadcast_to(weights, values.shape()); });
}

}  // namespace tarn
