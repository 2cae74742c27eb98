#pragma once

#include <tarn/backend.hpp>
#include <tarn/schedules.hpp>

namespace tarn {

/// Every optimizer's options in one form.
struct OptimizerSettings {
  /// The defaults of the optimizer with that name.
  explicit OptimizerSettings(const std::string& name);
  static OptimizerSettings from_config(const Config& config);
  Config to_config() const;

  /// The slots that each weight has.
  size_t slot_count() const;

  std::string class_name;
  LearningRate learning_rate = 0.001;
  UpdateRule rule;
  double initial_accumulator_value = 0;
  std::optional<double> clipnorm;
  std::optional<double> clipvalue;
  std::optional<double> global_clipnorm;
};

}  // namespace tarn
