#pragma once

// What the built-in losses share. Each family is one file, which lists its losses by their snake-case names.

#include "framework/training/rules.hpp"

namespace tarn {

struct LossEntry {
  std::string class_name;  ///< Empty for a user's function.
  /// Reads the loss's own keys, and fills in its rule.
  std::function<void(Fields&, LossRule&)> bind;
};
using LossTable = std::map<std::string, LossEntry>;

void add_crossentropy_losses(LossTable& table);
void add_regression_losses(LossTable& table);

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
  return Loss(keras_object("keras.losses", class_name, fields.config()));
}

}  // namespace tarn
