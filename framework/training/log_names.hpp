#pragma once

// What a compiled model logs, and under which names.

#include <tarn/model.hpp>

namespace tarn {

bool has_compiled_loss(const Model& model);
/// Fails with what tarn's own training or test step lacks, unless `has_compiled_loss`.
void require_compiled_loss(const Model& model, bool training);

/// No loss for an output that has none. If no output has one, that is an error unless the model has a step of its own.
Loss loss_of_output(const Model& model, size_t output);

/// "loss", and then one name for each output's own loss if there are several outputs.
std::vector<std::string> loss_log_names(const Model& model);

/// One metric on one output.
struct LoggedMetric {
  Metric metric;
  size_t output;
  bool is_weighted;
  std::string name;
};

std::vector<LoggedMetric> logged_metrics(const Model& model);

/// The direction of a log such as "val_accuracy", from the loss or metric behind it and never from its name. Nothing
/// for a log that a callback adds, or for a function of the user's own.
std::optional<bool> is_higher_better(const Model& model, const std::string& log_name);

}  // namespace tarn
