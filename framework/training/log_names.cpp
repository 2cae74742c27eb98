#include "framework/training/log_names.hpp"

#include <algorithm>

#include "framework/models/model_impl.hpp"
#include "framework/training/rules.hpp"

namespace tarn {

std::vector<std::string> loss_log_names(const Model& model) {
  const std::vector<std::string> outputs = model.model_impl().output_names();
  std::vector<std::string> names{"loss"};
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (loss_of_output(model, i) && outputs.size() > 1) names.push_back(outputs[i] + "_loss");
  }
  return names;
}

std::vector<LoggedMetric> logged_metrics(const Model& model) {
  const std::vector<std::string> outputs = model.model_impl().output_names();
  const CompileOptions& options = model.compile_options().value();
  std::vector<LoggedMetric> logged;
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::any_of(logged, [&](const LoggedMetric& other) { return other.name == name; });
  };
  for (const bool is_weighted : {false, true}) {
    for (size_t output = 0; output < outputs.size(); ++output) {
      for (const Metric& metric : is_weighted ? options.weighted_metrics : options.metrics) {
        if (metric.output().value_or(output) != output || !metric.rule().is_available) continue;
        const std::string stem = (outputs.size() > 1 ? outputs[output] + "_" : "") + metric.name();
        std::string name = is_weighted && is_taken(stem) ? "weighted_" + stem : stem;
        for (int number = 1; is_taken(name); ++number) name = fmt::format("{}_{}", stem, number);
        logged.push_back({metric, output, is_weighted, name});
      }
    }
  }
  return logged;
}

std::optional<bool> is_higher_better(const Model& model, const std::string& log_name) {
  const auto is_meant = [&](const std::string& name) { return log_name == name || log_name == "val_" + name; };
  if (std::ranges::any_of(loss_log_names(model), is_meant)) return false;
  for (const LoggedMetric& logged : logged_metrics(model)) {
    if (is_meant(logged.name)) return logged.metric.rule().is_higher_better;
  }
  return std::nullopt;
}

}  // namespace tarn
