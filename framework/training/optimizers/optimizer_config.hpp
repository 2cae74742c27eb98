#pragma once

// An optimizer's class and options, to and from Keras's configs.

#include <tarn/optimizer_impl.hpp>

namespace tarn {

/// The class, and the options that all classes have, with its defaults filled in.
struct OptimizerSettings {
  /// Fails if an option is out of range.
  OptimizerSettings(std::unique_ptr<OptimizerImpl> instance, const OptimizerOptions& given);
  static OptimizerSettings from_config(const Config& config);
  Config to_config() const;

  std::shared_ptr<OptimizerImpl> impl;
  LearningRate learning_rate = 0.001;
  double weight_decay = 0;
  std::optional<double> clipnorm;
  std::optional<double> clipvalue;
  std::optional<double> global_clipnorm;
};

}  // namespace tarn
