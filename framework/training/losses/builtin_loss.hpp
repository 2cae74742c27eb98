#pragma once

// What the built-in losses share. Each family is one file, which lists its losses by their snake-case names.

#include <tarn/ops/sequence.hpp>

#include "framework/training/rules.hpp"

namespace tarn {

struct LossEntry {
  std::string class_name;  ///< Empty for a user's function.
  /// Reads the loss's own keys, and fills in its rule.
  std::function<void(Fields&, LossRule&)> bind;
};
using LossTable = std::map<std::string, LossEntry>;

void add_crossentropy_losses(LossTable& table);
void add_margin_losses(LossTable& table);
void add_overlap_losses(LossTable& table);
void add_probabilistic_losses(LossTable& table);
void add_regression_losses(LossTable& table);
void add_scaled_error_losses(LossTable& table);

inline Tensor clip_probabilities(const Tensor& probabilities) {
  return ops::clip(probabilities, keras_epsilon, 1 - keras_epsilon);
}

inline void check_label_smoothing(double smoothing) {
  if (!(smoothing >= 0 && smoothing <= 1)) fail("label_smoothing must be from 0 to 1, got {}", smoothing);
}

inline Tensor smooth_labels(const Tensor& targets, double smoothing, int64_t classes) {
  return smoothing == 0 ? targets : targets * (1 - smoothing) + smoothing / static_cast<double>(classes);
}

/// Binds a loss of one-hot labels and probabilities, which with `from_logits` come from `activation`.
template <class Options>
void bind_probability_loss(Fields& fields, LossRule& rule, LogitActivation activation,
                           void (*describe)(Fields&, Options&),
                           Tensor (*values)(const Options&, const Tensor& y_true, const Tensor& y_pred)) {
  Options options;
  describe(fields, options);
  rule.labels = {LabelForm::Kind::one_hot, options.axis};
  if (options.from_logits) rule.logits_of = activation;
  rule.values = std::bind_front(values, options);
}

/// The mean along `axis`, unless the batch axis is the only one.
inline Tensor mean_within_samples(const Tensor& values, int64_t axis) {
  return values.rank() > 1 ? ops::mean(values, axis) : values;
}

/// The loss of that class, with the options that `describe` writes.
template <class Options>
Loss loss_with(const char* class_name, Options options, void (*describe)(Fields&, Options&)) {
  Fields fields;
  describe(fields, options);
  fields("reduction", options.reduction);
  return Loss(marked_as_builtin(keras_object("keras.losses", class_name, fields.config())));
}

}  // namespace tarn
