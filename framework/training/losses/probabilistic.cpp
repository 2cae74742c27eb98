// Losses of probabilities and rates, other than the plain cross-entropies.

#include <tarn/mask.hpp>
#include <tarn/task_losses.hpp>

#include "framework/training/losses/builtin_loss.hpp"

namespace tarn {
namespace {

template <class Options>
void describe_focal(Fields& fields, Options& options) {
  if constexpr (requires { options.apply_class_balancing; })
    fields("apply_class_balancing", options.apply_class_balancing);
  fields("alpha", options.alpha);
  fields("gamma", options.gamma);
  fields("from_logits", options.from_logits);
  fields("label_smoothing", options.label_smoothing);
  fields("axis", options.axis);
  check_label_smoothing(options.label_smoothing);
  if (!(options.gamma >= 0)) fail("gamma must not be negative, got {}", options.gamma);
}

/// The bound keeps the gradient finite at 0, where gamma is below 1.
Tensor focus(const Tensor& missed, double gamma) {
  return ops::power(ops::maximum(missed, std::numeric_limits<float>::min()), gamma);
}

Tensor binary_focal_values(const BinaryFocalOptions& o, const Tensor& y_true, const Tensor& y_pred) {
  const Tensor y = smooth_labels(dense_targets(y_true, y_pred), o.label_smoothing, 2);
  const Tensor p = o.from_logits ? ops::sigmoid(y_pred) : y_pred;
  const Tensor clipped = clip_probabilities(p);
  Tensor terms =
      -(y * ops::log(clipped) + (1 - y) * ops::log(1 - clipped)) * focus(1 - (y * p + (1 - y) * (1 - p)), o.gamma);
  if (o.apply_class_balancing) terms = terms * (y * o.alpha + (1 - y) * (1 - o.alpha));
  return mean_within_samples(terms, o.axis);
}

Tensor categorical_focal_values(const CategoricalFocalOptions& o, const Tensor& y_true, const Tensor& y_pred) {
  const int64_t classes = y_pred.shape()[o.axis];
  const auto weight_count = std::ssize(o.alpha.values);
  if (weight_count != 1 && weight_count != classes)
    fail("alpha has {} weights, but there are {} classes", weight_count, classes);
  const Tensor alpha = Tensor({weight_count}, o.alpha.values, Device::host()).to(y_pred.dtype()).to(y_pred.device());
  const Tensor y = ops::move_axis(smooth_labels(dense_targets(y_true, y_pred), o.label_smoothing, classes), o.axis, -1);
  const Tensor scores = ops::move_axis(y_pred, o.axis, -1);
  const Tensor p = clip_probabilities(o.from_logits ? ops::softmax(scores) : scores / ops::sum(scores, -1, true));
  return -ops::sum(alpha * focus(1 - p, o.gamma) * y * ops::log(p), -1);
}

void bind_binary_focal(Fields& fields, LossRule& rule) {
  bind_probability_loss(fields, rule, LogitActivation::sigmoid, describe_focal<BinaryFocalOptions>,
                        binary_focal_values);
}

void bind_categorical_focal(Fields& fields, LossRule& rule) {
  bind_probability_loss(fields, rule, LogitActivation::softmax, describe_focal<CategoricalFocalOptions>,
                        categorical_focal_values);
}

void bind_kl_divergence(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::one_hot};
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor y = ops::clip(dense_targets(y_true, y_pred), keras_epsilon, 1);
    const Tensor terms = y * ops::log(y / ops::clip(y_pred, keras_epsilon, 1));
    return terms.rank() > 1 ? ops::sum(terms, -1) : terms;
  };
}

void bind_poisson(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    return mean_within_samples(y_pred - dense_targets(y_true, y_pred) * ops::log(y_pred + keras_epsilon), -1);
  };
}

/// Zhang and Sabuncu's loss for noisy labels: (1 - p^q) / q, with p the probability of the labelled class.
void bind_generalized_crossentropy(Fields& fields, LossRule& rule) {
  double q = 0.5;
  fields("q", q);
  if (!(q > 0 && q < 1)) fail("q must be between 0 and 1, got {}", q);
  rule.labels = {LabelForm::Kind::class_numbers};
  rule.values = [q](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor p = ops::take_along_axis(y_pred, ops::expand_dims(class_targets(y_true, y_pred), -1), -1);
    return (1 - focus(ops::squeeze(p, -1), q)) / q;
  };
}

/// Class 0 is the blank, and pads the labels. A mask on the predictions says which steps each sample has.
void bind_ctc(Fields& /*fields*/, LossRule& rule) {
  rule.is_ctc = true;
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    return ops::ctc_loss(y_true, y_pred, {.mask = mask_of(y_pred)});
  };
}

}  // namespace

void add_probabilistic_losses(LossTable& table) {
  table["binary_focal_crossentropy"] = {"BinaryFocalCrossentropy", bind_binary_focal};
  table["categorical_focal_crossentropy"] = {"CategoricalFocalCrossentropy", bind_categorical_focal};
  for (const char* name : {"kl_divergence", "kld", "kullback_leibler_divergence"})
    table[name] = {"KLDivergence", bind_kl_divergence};
  table["poisson"] = {"Poisson", bind_poisson};
  table["categorical_generalized_cross_entropy"] = {"CategoricalGeneralizedCrossEntropy",
                                                    bind_generalized_crossentropy};
  table["ctc"] = {"CTC", bind_ctc};
}

Loss BinaryFocalCrossentropy(const BinaryFocalOptions& options) {
  return loss_with("BinaryFocalCrossentropy", options, describe_focal<BinaryFocalOptions>);
}

Loss CategoricalFocalCrossentropy(const CategoricalFocalOptions& options) {
  return loss_with("CategoricalFocalCrossentropy", options, describe_focal<CategoricalFocalOptions>);
}

}  // namespace tarn
