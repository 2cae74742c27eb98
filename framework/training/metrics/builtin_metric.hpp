#pragma once

// What the built-in metrics share. Each family is one file, which lists its classes.

#include <tarn/ops.hpp>

#include "framework/training/class_registry.hpp"
#include "framework/training/rules.hpp"

namespace tarn {

void add_accuracy_metrics(std::vector<MetricFactory>& table);
void add_agreement_metrics(std::vector<MetricFactory>& table);
void add_class_score_metrics(std::vector<MetricFactory>& table);
void add_threshold_metrics(std::vector<MetricFactory>& table);
void add_confusion_metrics(std::vector<MetricFactory>& table);
void add_regression_metrics(std::vector<MetricFactory>& table);

/// What the bare names "accuracy" and "acc" mean: whichever kind of accuracy fits the shapes. It is no class of Keras.
std::unique_ptr<MetricImpl> accuracy_by_shapes();

/// The metric of that class with these options, which is saved with them alone. An empty name gives the usual one.
Metric metric_with(const char* class_name, const std::string& name, Config::Members options);

/// Fails unless there are at least `count` totals.
inline void expect_totals(const std::vector<double>& totals, size_t count) {
  if (totals.size() < count) fail("expected the {} sums that measure gives, got {}", count, totals.size());
}

/// 0 where there is nothing to divide by, as in Keras.
inline double ratio_or_zero(double part, double whole) { return whole == 0 ? 0 : part / whole; }

}  // namespace tarn
