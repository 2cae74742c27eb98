// Training settings from the flags, the model file and the labels.

#include "framework/classes.hpp"
#include "framework/cli/commands.hpp"
#include "framework/training/rules.hpp"

namespace tarn::cli {
namespace {

using Output = OutputKind;

bool holds_everywhere(const Tensor& condition) { return condition.size() == 0 || ops::min(condition).item<bool>(); }

/// The name of the loss that suits the labels and the last activation.
std::string suitable_loss(const Output& output, const Tensor& labels) {
  const bool has_classes = output.shape.rank() > 1 && output.shape[-1] != 1;
  if (has_classes && (labels.rank() < output.shape.rank() || labels.shape()[-1] == 1))
    return "sparse_categorical_crossentropy";
  if (output.is_softmax) return "categorical_crossentropy";
  if (output.is_sigmoid) return "binary_crossentropy";
  const Tensor values = labels.to(DType::float32);
  if (!holds_everywhere(ops::equal(values * (1 - values), 0))) return "mse";
  return has_classes && holds_everywhere(ops::equal(ops::sum(values, -1), 1)) ? "categorical_crossentropy"
                                                                              : "binary_crossentropy";
}

Config name_or_json(const std::string& text) { return text.starts_with('{') ? Config::parse(text) : Config(text); }

/// A cross-entropy that is only named takes logits unless the model ends in probabilities.
Loss loss_for(const std::string& name, const Output& output, bool was_picked) {
  const bool takes_logits = name.ends_with("crossentropy") && !output.is_softmax && !output.is_sigmoid;
  if (was_picked || takes_logits) tell(fmt::format("using the loss {}{}", name, takes_logits ? ", from logits" : ""));
  return Loss(takes_logits ? keras_object("keras.losses", name, Config::object({{"from_logits", true}}))
                           : name_or_json(name));
}

Losses choose_losses(const std::vector<Output>& outputs, const std::vector<std::string>& named, const Tensors& y) {
  if (named.size() > 1 && named.size() != outputs.size()) {
    fail("--loss was given {} times, but the model has {} outputs", named.size(), outputs.size());
  }
  Losses losses;
  for (size_t i = 0; i < outputs.size(); ++i) {
    losses.push_back(
        loss_for(named.empty() ? suitable_loss(outputs[i], y[i]) : named[i % named.size()], outputs[i], named.empty()));
  }
  return losses;
}

void add_accuracy(CompileOptions& options, const std::vector<Output>& outputs, const Tensors& y, bool was_compiled) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Loss& loss = options.loss[i % options.loss.size()];
    const std::string name = loss.config()["class_name"].is_string() ? loss.config()["class_name"].as_string() : "";
    if (!name.ends_with("Crossentropy") || loss.rule().class_axis.value_or(-1) != -1) continue;
    const bool is_binary = name == "BinaryCrossentropy";
    if (is_floating(y[i].dtype()) && !loss.rule().class_axis && (was_compiled || is_binary)) continue;
    const double threshold = loss.config()["config"]["from_logits"] == true ? 0 : 0.5;
    const Config binary = keras_object("keras.metrics", "BinaryAccuracy",
                                       Config::object({{"name", "accuracy"}, {"threshold", threshold}}));
    options.metrics.push_back(Metric(is_binary ? binary : "accuracy").for_output(i));
  }
}

}  // namespace

void choose_settings(const Model& model, const Arguments& arguments, const Tensors& y, bool will_train) {
  const std::vector<Output> outputs = output_kinds(model);
  if (y.size() != outputs.size())
    fail("the model has {} outputs, but was given {} arrays of targets", outputs.size(), y.size());
  const bool was_compiled = model.compile_options().has_value();
  CompileOptions options = model.compile_options().value_or(CompileOptions{.optimizer = "adam"});
  if (!arguments.optimizer.empty()) {
    options.optimizer = at_place("--optimizer", [&] { return Optimizer(name_or_json(arguments.optimizer)); });
  } else if (will_train && !was_compiled) {
    tell("using the optimizer Adam");
  }
  if (arguments.learning_rate) options.optimizer.set_learning_rate(*arguments.learning_rate);
  if (!arguments.losses.empty() || options.loss.empty()) options.loss = choose_losses(outputs, arguments.losses, y);
  if (!arguments.metrics.empty()) options.metrics.clear(), options.weighted_metrics.clear();
  for (const std::string& metric : arguments.metrics) {
    options.metrics.push_back(at_place("--metric", [&] { return Metric(name_or_json(metric)); }));
  }
  if (options.metrics.empty() && options.weighted_metrics.empty()) add_accuracy(options, outputs, y, was_compiled);
  model.compile(options);
}

}  // namespace tarn::cli
