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
  bool use_ema = false;
  double ema_momentum = OptimizerOptions().ema_momentum;
  std::optional<int64_t> ema_overwrite_frequency;
  std::optional<int64_t> accumulation_steps;
};

}  // namespace tarn
