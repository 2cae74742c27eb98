// Compile settings to and from Keras's configs, which give them for all outputs, by position, or by name.

#include <algorithm>

#include "framework/models/custom_model.hpp"
#include "framework/models/model_config.hpp"
#include "framework/models/weight_audit.hpp"
#include "framework/training/keras3_settings.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/step.hpp"

namespace tarn {
namespace {

/// What tarn lacks becomes a warning, and a stand-in that fails when it is used.
template <class Handle>
Handle tolerating(std::string_view kind, const Config& config,
                  Handle (*unavailable)(const Config&, const std::string&)) {
  try {
    return Handle(config);
  } catch (const Error& error) {
    const std::string reason = fmt::format("the model's {} cannot be used: {}", kind, error.what());
    warn(std::same_as<Handle, Metric> ? reason + "; it is left out of the logs" : reason);
    return unavailable(config, fmt::format("{}; choose another {}", reason, kind));
  }
}

bool is_by_name(const Config& config) { return config.is_object() && !config.contains("class_name"); }

/// One entry per output from a list or an object, and otherwise the one value.
Config::Items per_output(const Config& config, const std::vector<std::string>& names) {
  if (config.is_null()) return {};
  if (config.is_list()) return config.items();
  if (!is_by_name(config)) return {config};
  if (names.size() <= 1 && config.members().size() == 1) return {config.members()[0].second};
  Config::Items items(names.size());
  for (const auto& [name, value] : config.members()) items[choice_of("an output's name", name, names)] = value;
  return items;
}

std::vector<Metric> read_metrics(const Config& config, const std::vector<std::string>& names) {
  const Config::Items entries = per_output(config, names);
  const bool is_nested =
      std::any_of(entries.begin(), entries.end(), [](const Config& entry) { return entry.is_list(); });
  const bool is_per_output = names.size() > 1 && (is_nested || is_by_name(config) || entries.size() == names.size());
  std::vector<Metric> metrics;
  for (size_t i = 0; i < entries.size(); ++i) {
    for (const Config& entry : entries[i].is_list() ? entries[i].items() : Config::Items{entries[i]}) {
      if (entry.is_null()) continue;
      const Metric metric = tolerating("metric", entry, unavailable_metric);
      metrics.push_back(is_per_output ? metric.for_output(i) : metric);
    }
  }
  return metrics;
}

Config describe_metrics(const std::vector<Metric>& metrics, size_t outputs) {
  if (metrics.empty()) return {};
  Config::Items lists;
  for (size_t output = 0; output < outputs; ++output) {
    Config::Items list;
    for (const Metric& metric : metrics) {
      if (metric.output().value_or(output) == output) list.push_back(keras3_metric(metric.config()));
    }
    lists.push_back(Config::list(list));
  }
  return outputs == 1 ? lists[0] : Config::list(lists);
}

void check_counts(const CompileOptions& options, size_t outputs) {
  if (options.loss.size() > 1 && options.loss.size() != outputs) {
    fail("{} losses were given, but the model has {} outputs", options.loss.size(), outputs);
  }
  if (!options.loss_weights.empty() && options.loss_weights.size() != outputs) {
    fail("{} loss weights were given, but the model has {} outputs", options.loss_weights.size(), outputs);
  }
  for (const auto* metrics : {&options.metrics, &options.weighted_metrics}) {
    for (const Metric& metric : *metrics) {
      if (metric.output().value_or(0) < outputs) continue;
      fail("metric '{}' is for output {}, but the model has {} outputs", metric.name(), *metric.output(), outputs);
    }
  }
}

}  // namespace

void Model::compile(const CompileOptions& options) const {
  if (built()) check_counts(options, output_specs().size());
  model_impl().compiled = options;
  model_impl().training.reset();
  warn_of_unregistered_weights(*this);
  warn_of_dropped_masks(*this);
}

bool has_compiled_loss(const Model& model) {
  const std::optional<CompileOptions>& options = model.compile_options();
  return options && std::ranges::any_of(options->loss, [](const Loss& loss) { return static_cast<bool>(loss); });
}

void require_compiled_loss(const Model& model, bool training) {
  if (has_compiled_loss(model)) return;
  const std::string other_way = fmt::format(", or override {}_step", training ? "train" : "test");
  fail("model '{}' has no loss; call compile() with one first{}", model.name(),
       is_builtin_model(model) ? "" : other_way);
}

Loss loss_of_output(const Model& model, size_t output) {
  if (!has_compiled_loss(model) && (has_own_step(model, true) || has_own_step(model, false))) return {};
  require_compiled_loss(model, true);
  const std::optional<CompileOptions>& options = model.compile_options();
  check_counts(*options, model.output_specs().size());
  return options->loss[options->loss.size() == 1 ? 0 : output];
}

void compile_from_config(const Model& model, const Config& config) {
  if (config.is_null() || config.members().empty()) return;
  Config optimizer;
  Config loss;
  Config loss_weights;
  Config metrics;
  Config weighted_metrics;
  Fields fields(config);
  fields.renamed("optimizer_config", "optimizer");
  fields("optimizer", optimizer);
  fields("loss", loss);
  fields("loss_weights", loss_weights);
  fields("metrics", metrics);
  fields("weighted_metrics", weighted_metrics);
  fields.ignore({"run_eagerly", "steps_per_execution", "jit_compile", "auto_scale_loss", "sample_weight_mode"});
  fields.finish();

  if (optimizer.is_null()) {
    warn("compile_config names no optimizer, so training uses RMSprop, as in Keras");
    optimizer = "rmsprop";
  }
  const std::vector<std::string> names = model.model_impl().output_names();
  CompileOptions options{.optimizer = tolerating("optimizer", optimizer, unavailable_optimizer)};
  for (const Config& entry : per_output(loss, names)) {
    options.loss.push_back(entry.is_null() ? Loss() : tolerating("loss", entry, unavailable_loss));
  }
  for (const Config& entry : per_output(loss_weights, names)) {
    options.loss_weights.push_back(entry.is_null() ? 1 : entry.as_number());
  }
  options.metrics = read_metrics(metrics, names);
  options.weighted_metrics = read_metrics(weighted_metrics, names);
  model.compile(options);
}

Config describe_compile_settings(const Model& model) {
  const CompileOptions& options = *model.compile_options();
  const size_t outputs = std::max<size_t>(1, model.output_specs().size());
  Config::Items losses;
  for (const Loss& loss : options.loss) losses.push_back(keras3_loss(loss.config()));
  Config loss;
  if (!losses.empty()) loss = losses.size() == 1 ? losses[0] : Config::list(losses);
  return Config::object({{"optimizer", keras3_optimizer(options.optimizer.config())},
                         {"loss", loss},
                         {"loss_weights", options.loss_weights.empty() ? Config() : to_config(options.loss_weights)},
                         {"metrics", describe_metrics(options.metrics, outputs)},
                         {"weighted_metrics", describe_metrics(options.weighted_metrics, outputs)}});
}

}  // namespace tarn
