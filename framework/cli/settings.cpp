#include "framework/cli/settings.hpp"

#include <tarn/task_metrics.hpp>

#include "framework/models/classes.hpp"
#include "framework/training/keras3_settings.hpp"
#include "framework/training/log_names.hpp"
#include "framework/training/rules.hpp"

namespace tarn::cli {
namespace {

bool holds_everywhere(const Tensor& condition) { return condition.size() == 0 || ops::min(condition).item<bool>(); }

/// One score for two classes, and not a row of scores.
bool is_binary(const OutputKind& output) { return output.shape.rank() < 2 || output.shape[-1] == 1; }

bool has_class_numbers(const OutputKind& output, const Tensor& labels) {
  return !is_binary(output) && (labels.rank() < output.shape.rank() || labels.shape()[-1] == 1);
}

/// The name of the loss that suits the labels and the last activation.
std::string suitable_loss(const OutputKind& output, const Tensor& labels) {
  const bool has_classes = !is_binary(output);
  if (has_class_numbers(output, labels)) return "sparse_categorical_crossentropy";
  if (output.is_softmax && !has_classes) {
    fail("the model ends in a softmax of one unit, which is always 1; use a sigmoid");
  }
  if (output.is_softmax) return "categorical_crossentropy";
  if (output.is_sigmoid) return "binary_crossentropy";
  const Tensor values = labels.to(DType::float32);
  if (!holds_everywhere(ops::equal(values * (1 - values), 0))) return "mse";
  const bool is_one_hot = has_classes && holds_everywhere(ops::equal(ops::sum(values, -1), 1));
  return is_one_hot ? "categorical_crossentropy" : "binary_crossentropy";
}

Config name_or_json(const std::string& text) { return text.starts_with('{') ? Config::parse(text) : Config(text); }

std::string class_of(const Loss& loss) {
  const Config name = loss.config()["class_name"];
  return name.is_string() ? name.as_string() : "";
}

bool is_given_logits(const Loss& loss, const OutputKind& output) {
  return class_of(loss).ends_with("Crossentropy") && !output.is_softmax && !output.is_sigmoid;
}

/// A cross-entropy that is only named takes logits unless the model ends in probabilities.
Loss loss_for(const std::string& name, const OutputKind& output, bool was_picked) {
  const Loss plain = in_context("--loss", [&] { return Loss(name_or_json(name)); });
  const bool takes_logits = !name.starts_with('{') && is_given_logits(plain, output);
  if (was_picked || takes_logits) tell(fmt::format("using the loss {}{}", name, takes_logits ? ", from logits" : ""));
  return takes_logits ? Loss(keras_object("keras.losses", class_of(plain), Config::object({{"from_logits", true}})))
                      : plain;
}

Losses choose_losses(const std::vector<OutputKind>& outputs, const std::vector<std::string>& named, const Tensors& y) {
  if (named.size() > 1 && named.size() != outputs.size()) {
    fail("--loss was given {} times, but the model has {} outputs", named.size(), outputs.size());
  }
  Losses losses;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = named.empty() ? suitable_loss(outputs[i], y[i]) : named[i % named.size()];
    losses.push_back(loss_for(name, outputs[i], named.empty()));
  }
  return losses;
}

/// The accuracy of that name. Keras's threshold is 0.5, but that of a logit is 0.
Metric accuracy_for(const Loss& loss, const OutputKind& output, const Tensor& labels, const std::string& name) {
  // With one class for each sample the largest score counts, whatever the loss.
  const bool picks_largest = has_class_numbers(output, labels) && snake_case(name) != "binary_accuracy";
  if (picks_largest || !class_of(loss).starts_with("Binary")) return name;
  const double threshold = loss.rule().logits_of ? 0 : 0.5;
  return Metric(
      keras_object("keras.metrics", "BinaryAccuracy", Config::object({{"name", name}, {"threshold", threshold}})));
}

void add_accuracy(CompileOptions& options, const std::vector<OutputKind>& outputs, const Tensors& y,
                  bool was_compiled) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Loss& loss = options.loss[i % options.loss.size()];
    const std::string name = class_of(loss);
    if (!name.ends_with("Crossentropy") || loss.rule().class_axis.value_or(-1) != -1) continue;
    // Floats may be soft labels or values, for which accuracy means little.
    const bool may_be_soft =
        is_floating(y[i].dtype()) && !loss.rule().class_axis && !has_class_numbers(outputs[i], y[i]);
    if (may_be_soft && (was_compiled || name.starts_with("Binary"))) continue;
    options.metrics.push_back(accuracy_for(loss, outputs[i], y[i], "accuracy").for_output(i));
  }
}

/// Whether the metric takes a score above 0.5 for a yes.
bool cuts_at_one_half(const Metric& metric, const OutputKind& output) {
  const NamedConfig named = named_loss_or_metric(metric.config());
  const std::string name = snake_case(named.name);
  if (name == "binary_accuracy") return !named.options.contains("threshold") || named.options["threshold"] == 0.5;
  return (named.name == "accuracy" || named.name == "acc") && is_binary(output);
}

void warn_of_misread_outputs(const Model& model, const std::vector<OutputKind>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Loss loss = loss_of_output(model, i);
    if (is_given_logits(loss, outputs[i]) && !loss.rule().logits_of) {
      warn(fmt::format(
          "{} expects probabilities, but the model ends in no softmax or sigmoid; for logits, set from_logits",
          class_of(loss)));
    }
  }
  for (const LoggedMetric& logged : logged_metrics(model)) {
    const OutputKind& output = outputs[logged.output];
    const Loss loss = loss_of_output(model, logged.output);
    if (output.is_softmax || output.is_sigmoid) continue;
    const bool gives_logits = loss && loss.rule().logits_of;
    if (gives_logits && cuts_at_one_half(logged.metric, output)) {
      warn(
          fmt::format("{} cuts the logits at 0.5, as it does in Keras; --metric accuracy cuts them at 0", logged.name));
    } else if (!gives_logits && logged.metric.rule().needs_probabilities) {
      warn(fmt::format("{} expects probabilities, but the model ends in no softmax or sigmoid", logged.name));
    }
  }
}

void replace_metrics(CompileOptions& options, const std::vector<std::string>& named,
                     const std::vector<OutputKind>& outputs, const Tensors& y) {
  options.metrics.clear();
  options.weighted_metrics.clear();
  for (const std::string& metric : named) {
    const std::string name = metric.starts_with('{') ? "" : snake_case(metric);
    if (metric == "accuracy" || metric == "acc" || name == "binary_accuracy") {
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Loss& loss = options.loss[i % options.loss.size()];
        options.metrics.push_back(accuracy_for(loss, outputs[i], y[i], metric).for_output(i));
      }
    } else {
      options.metrics.push_back(in_context("--metric", [&] { return Metric(name_or_json(metric)); }));
    }
  }
}

/// The loss of a class for each pixel.
Loss loss_for_masks(const Model& model, const OutputKind& output) {
  const bool has_one_score = image_output_shape(model).value()[2] == 1;
  return loss_for(has_one_score ? suitable_loss({{unknown, 1}, output.is_softmax, output.is_sigmoid}, ops::zeros({1}))
                                : "sparse_categorical_crossentropy",
                  output, true);
}

Loss with_loss_option(const Loss& loss, const char* key, const Config& value) {
  Config options = loss.config()["config"];
  options.set(key, value);
  return Loss(keras_object("keras.losses", class_of(loss), options));
}

void add_mask_metrics(CompileOptions& options, const Model& model, const OutputKind& output, const Tensor& labels) {
  const Loss& loss = options.loss[0];
  const int64_t classes = image_output_shape(model).value()[2];
  const bool has_classes_last = !is_channels_first(model);
  if (classes == 1) {
    const double threshold = output.is_sigmoid ? 0.5 : 0;
    options.metrics = {Metric(keras_object("keras.metrics", "BinaryAccuracy",
                                           Config::object({{"name", "accuracy"}, {"threshold", threshold}}))),
                       BinaryIoU({.threshold = threshold, .name = "mean_iou"})};
    return;
  }
  // Keras's accuracies look only along the last axis.
  if (has_classes_last) options.metrics.push_back(accuracy_for(loss, output, labels, "accuracy"));
  options.metrics.push_back(MeanIoU({.num_classes = classes,
                                     .name = "mean_iou",
                                     .ignore_class = model.data_facts().ignored_class(),
                                     .sparse_y_pred = false,
                                     .axis = has_classes_last ? -1 : 1}));
}

void make_losses_ignore(Losses& losses, int64_t label) {
  for (Loss& loss : losses) {
    if (class_of(loss) != "SparseCategoricalCrossentropy") {
      fail(
          "--ignore-label needs the loss sparse_categorical_crossentropy, and so an output for each class, even of "
          "two");
    }
    loss = with_loss_option(loss, "ignore_class", label);
  }
}

}  // namespace

void CompileFlags::add_loss_flags(CLI::App& app) {
  add_repeated_flag(app, "--loss", losses, "A Keras name or JSON config, for all outputs or for each");
  add_repeated_flag(app, "--metric", metrics, "A Keras name or JSON config; replaces the model's metrics");
}

void CompileFlags::add_optimizer_flags(CLI::App& app) {
  app.add_option("--optimizer", optimizer, "A Keras name, such as adam or lion, or a JSON config");
  app.add_option("--learning-rate", learning_rate, "A constant rate");
}

void choose_settings(const Model& model, const CompileFlags& flags, const Tensors& y, Purpose purpose,
                     TargetKind kind) {
  const std::vector<OutputKind> outputs = output_kinds(model);
  if (y.size() != outputs.size()) {
    fail("the model has {} outputs, but was given {} arrays of targets", outputs.size(), y.size());
  }
  WarningScope warnings;
  const bool was_compiled = model.compile_options().has_value();
  CompileOptions options = model.compile_options().value_or(CompileOptions{.optimizer = "adam"});
  if (!flags.optimizer.empty()) {
    options.optimizer = in_context("--optimizer", [&] { return Optimizer(name_or_json(flags.optimizer)); });
  } else if (purpose == Purpose::training && !was_compiled) {
    tell("using the optimizer Adam");
  }
  if (flags.learning_rate) options.optimizer.set_learning_rate(*flags.learning_rate);
  const bool keeps_loss = flags.losses.empty() && !options.loss.empty();
  if (!keeps_loss && flags.losses.empty() && kind != TargetKind::labels) {
    options.loss = kind == TargetKind::masks ? loss_for_masks(model, outputs[0]) : loss_for("mse", outputs[0], true);
  } else if (!keeps_loss) {
    options.loss = choose_losses(outputs, flags.losses, y);
  }
  if (!keeps_loss && kind == TargetKind::masks && is_channels_first(model) &&
      class_of(options.loss[0]).ends_with("Crossentropy")) {
    options.loss = with_loss_option(options.loss[0], "axis", 1);
  }
  if (const std::optional<int64_t> ignored = model.data_facts().ignored_class())
    make_losses_ignore(options.loss, *ignored);
  if (!flags.metrics.empty()) replace_metrics(options, flags.metrics, outputs, y);
  if (options.metrics.empty() && options.weighted_metrics.empty()) {
    if (kind == TargetKind::masks) add_mask_metrics(options, model, outputs[0], y[0]);
    if (kind == TargetKind::labels) add_accuracy(options, outputs, y, was_compiled);
  }
  model.compile(options);
  warn_of_misread_outputs(model, outputs);
  for (const std::string& message : warnings.messages) tell("warning: " + message);
}

int64_t allow_soft_labels(const Model& model) {
  if (model.output_specs().size() > 1) fail("mixup and cutmix need a model with one output");
  if (class_count(model) == 0 || model.output_specs()[0].shape[1] == 1) return 1;
  CompileOptions options = model.compile_options().value();
  if (class_of(options.loss[0]) == "SparseCategoricalCrossentropy") {
    if (options.loss[0].rule().ignore_class) fail("mixup and cutmix cannot mix a label that is ignored");
    Config dense = options.loss[0].config()["config"];
    for (const char* key : {"name", "ignore_class"}) dense.erase(key);
    options.loss = Loss(keras_object("keras.losses", "CategoricalCrossentropy", dense));
    model.compile(options);
    tell("mixed labels are soft, so the loss is categorical_crossentropy");
  }
  return class_count(model);
}

}  // namespace tarn::cli
