// Losses of the agreement between scores and targets: the hinges, and the cosine.

#include <tarn/task_losses.hpp>

#include "framework/training/losses/builtin_loss.hpp"
#include "layers/normalization/unit_length.hpp"

namespace tarn {
namespace {

/// max(1 - y p, 0). If the whole batch's labels are 0 and 1, they count as -1 and 1.
Tensor hinge_terms(const Tensor& y_true, const Tensor& y_pred) {
  const Tensor y = dense_targets(y_true, y_pred);
  const Tensor is_other = ops::not_equal(y, 0) && ops::not_equal(y, 1);
  const Tensor others = ops::all_reduce(ops::sum(is_other.to(y.dtype())), InheritedShard::current());
  return ops::maximum(1 - ops::where(ops::equal(others, 0), 2 * y - 1, y) * y_pred, 0);
}

void bind_hinge(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    return mean_within_samples(hinge_terms(y_true, y_pred), -1);
  };
}

void bind_squared_hinge(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    return mean_within_samples(ops::square(hinge_terms(y_true, y_pred)), -1);
  };
}

void bind_categorical_hinge(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::one_hot};
  rule.takes_any_scores = true;
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    if (y_pred.rank() < 2) fail("the model's output has shape {}; expected a batch axis and classes", y_pred.shape());
    const Tensor y = dense_targets(y_true, y_pred);
    return ops::maximum(ops::max((1 - y) * y_pred, -1) - ops::sum(y * y_pred, -1) + 1, 0);
  };
}

void describe_cosine(Fields& fields, CosineOptions& options) { fields.rare("axis", options.axis, -1); }

void bind_cosine(Fields& fields, LossRule& rule) {
  CosineOptions options;
  describe_cosine(fields, options);
  rule.labels = {LabelForm::Kind::values};
  rule.values = [axis = options.axis](const Tensor& y_true, const Tensor& y_pred) {
    return -cosines(y_true, y_pred, axis);
  };
}

}  // namespace

Tensor cosines(const Tensor& y_true, const Tensor& y_pred, int64_t axis) {
  if (y_pred.shape().resolve_axis(axis) == 0)
    fail("axis must not be the batch axis, of the output's shape {}", y_pred.shape());
  return ops::sum(with_unit_length(dense_targets(y_true, y_pred), axis) * with_unit_length(y_pred, axis), axis);
}

void add_margin_losses(LossTable& table) {
  table["hinge"] = {"Hinge", bind_hinge};
  table["squared_hinge"] = {"SquaredHinge", bind_squared_hinge};
  table["categorical_hinge"] = {"CategoricalHinge", bind_categorical_hinge};
  for (const char* name : {"cosine_similarity", "cosine_proximity", "cosine"})
    table[name] = {"CosineSimilarity", bind_cosine};
}

Loss CosineSimilarity(const CosineOptions& options) { return loss_with("CosineSimilarity", options, describe_cosine); }

}  // namespace tarn
