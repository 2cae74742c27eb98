// Cross-entropies. Where the model ends in a softmax or sigmoid, they use its cached logits, which is more exact.

#include "framework/training/losses/builtin_loss.hpp"

namespace tarn {
namespace {

/// With the classes on the last axis, or no tensor if the predictions come from no logits.
Tensor class_logits(const Tensor& y_pred, bool from_logits, int64_t axis) {
  if (y_pred.rank() < 2) fail("the model's output has shape {}; expected a batch axis and classes", y_pred.shape());
  if (from_logits) return ops::move_axis(y_pred, axis, -1);
  const bool is_last_axis = y_pred.shape().resolve_axis(axis) == y_pred.rank() - 1;
  return is_last_axis ? logits_behind(LogitActivation::softmax, y_pred) : Tensor();
}

/// With the classes on the last axis.
Tensor log_probabilities(const Tensor& y_pred, bool from_logits, int64_t axis) {
  if (const Tensor logits = class_logits(y_pred, from_logits, axis); logits.defined()) return ops::log_softmax(logits);
  const Tensor normalized = y_pred / ops::sum(y_pred, axis, true);
  return ops::move_axis(ops::log(clip_probabilities(normalized)), axis, -1);
}

void describe_crossentropy(Fields& fields, CrossentropyOptions& options) {
  fields("from_logits", options.from_logits);
  fields("label_smoothing", options.label_smoothing);
  fields("axis", options.axis);
  check_label_smoothing(options.label_smoothing);
}

void describe_sparse_crossentropy(Fields& fields, SparseCrossentropyOptions& options) {
  fields("from_logits", options.from_logits);
  fields("ignore_class", options.ignore_class);
  fields.rare("axis", options.axis, -1);
}

Tensor binary_values(const CrossentropyOptions& options, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor targets = smooth_labels(dense_targets(y_true, y_pred), options.label_smoothing, 2);
  const Tensor logits = options.from_logits ? y_pred : logits_behind(LogitActivation::sigmoid, y_pred);
  if (logits.defined()) {
    // -log(sigmoid(x)) is softplus(-x), and -log(1 - sigmoid(x)) is softplus(x).
    return mean_within_samples(targets * ops::softplus(-logits) + (1 - targets) * ops::softplus(logits), options.axis);
  }
  const Tensor p = clip_probabilities(y_pred);
  return -mean_within_samples(targets * ops::log(p) + (1 - targets) * ops::log(1 - p), options.axis);
}

Tensor categorical_values(const CrossentropyOptions& options, const Tensor& y_true, const Tensor& y_pred) {
  const int64_t axis = options.axis;
  if (y_true.rank() < y_pred.rank() && y_pred.shape()[axis] > 1) {
    fail(
        "the targets have shape {}; expected one-hot rows of shape {}. For class numbers, use "
        "sparse_categorical_crossentropy",
        y_true.shape(), y_pred.shape());
  }
  const Tensor targets = smooth_labels(dense_targets(y_true, y_pred), options.label_smoothing, y_pred.shape()[axis]);
  return -ops::sum(ops::move_axis(targets, axis, -1) * log_probabilities(y_pred, options.from_logits, axis), -1);
}

Tensor sparse_values(const SparseCrossentropyOptions& options, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor logits = class_logits(y_pred, options.from_logits, options.axis);
  const Tensor labels = class_targets(y_true, y_pred, options.axis);
  const auto loss_at = [&](const Tensor& classes) {
    if (logits.defined()) return ops::softmax_cross_entropy(logits, classes);
    const Tensor scores = log_probabilities(y_pred, options.from_logits, options.axis);
    return -ops::squeeze(ops::take_along_axis(scores, ops::expand_dims(classes, -1), -1), -1);
  };
  if (!options.ignore_class) return loss_at(labels);
  // The ignored label need not be a class, so class 0 is looked up in its place.
  const Tensor is_ignored = ops::equal(labels, *options.ignore_class);
  return ops::where(is_ignored, 0, loss_at(ops::where(is_ignored, 0, labels)));
}

void bind_binary(Fields& fields, LossRule& rule) {
  bind_probability_loss(fields, rule, LogitActivation::sigmoid, describe_crossentropy, binary_values);
}

void bind_categorical(Fields& fields, LossRule& rule) {
  bind_probability_loss(fields, rule, LogitActivation::softmax, describe_crossentropy, categorical_values);
}

void bind_sparse(Fields& fields, LossRule& rule) {
  SparseCrossentropyOptions options;
  describe_sparse_crossentropy(fields, options);
  rule.class_axis = options.axis;
  rule.ignore_class = options.ignore_class;
  rule.labels = {LabelForm::Kind::class_numbers, options.axis};
  if (options.from_logits) rule.logits_of = LogitActivation::softmax;
  rule.values = std::bind_front(sparse_values, options);
}

}  // namespace

void add_crossentropy_losses(LossTable& table) {
  for (const char* name : {"binary_crossentropy", "bce"}) table[name] = {"BinaryCrossentropy", bind_binary};
  table["categorical_crossentropy"] = {"CategoricalCrossentropy", bind_categorical};
  table["sparse_categorical_crossentropy"] = {"SparseCategoricalCrossentropy", bind_sparse};
}

Loss BinaryCrossentropy(const CrossentropyOptions& options) {
  return loss_with("BinaryCrossentropy", options, describe_crossentropy);
}

Loss CategoricalCrossentropy(const CrossentropyOptions& options) {
  return loss_with("CategoricalCrossentropy", options, describe_crossentropy);
}

Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options) {
  return loss_with("SparseCategoricalCrossentropy", options, describe_sparse_crossentropy);
}

}  // namespace tarn
