#include "framework/training/step.hpp"

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>

#include "backends/fail.hpp"
#include "framework/model_impl.hpp"

namespace tarn {
namespace {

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
}

Loss loss_of_output(const Model& model, size_t output) {
  const std::optional<CompileOptions>& options = model.compile_options();
  const auto is_set = [](const Loss& loss) { return static_cast<bool>(loss); };
  if (!options || std::none_of(options->loss.begin(), options->loss.end(), is_set)) {
    fail("model '{}' has no loss; call compile() with one first", model.name());
  }
  check_counts(*options, model.output_specs().size());
  return options->loss[options->loss.size() == 1 ? 0 : output];
}

Stepper::Stepper(const Model& model)
    : model_(model),
      loss_names_{"loss"},
      trainable_(model.trainable_weights()),
      statistics_(model.non_trainable_weights()) {
  const std::vector<std::string> names = model.model_impl().output_names();
  for (size_t i = 0; i < names.size(); ++i) {
    losses_.push_back(loss_of_output(model, i));
    if (names.size() > 1 && losses_[i]) loss_names_.push_back(names[i] + "_loss");
  }
  const CompileOptions& options = *model.compile_options();
  loss_weights_ = options.loss_weights.empty() ? std::vector<double>(names.size(), 1) : options.loss_weights;
  track(options.metrics, false, names);
  track(options.weighted_metrics, true, names);
  reset();
}

void Stepper::track(const std::vector<Metric>& metrics, bool is_weighted,
                    const std::vector<std::string>& output_names) {
  const auto is_taken = [&](const std::string& name) {
    return std::any_of(metrics_.begin(), metrics_.end(), [&](const Tracked& other) { return other.name == name; });
  };
  for (size_t output = 0; output < output_names.size(); ++output) {
    for (const Metric& metric : metrics) {
      if (metric.output().value_or(output) != output) continue;
      const std::string stem = (output_names.size() > 1 ? output_names[output] + "_" : "") + metric.name();
      std::string name = is_weighted && is_taken(stem) ? "weighted_" + stem : stem;
      for (int number = 1; is_taken(name); ++number) name = fmt::format("{}_{}", stem, number);
      metrics_.push_back({metric, output, is_weighted, name});
    }
  }
}

Stepper::Forward Stepper::forward(const Samples& batch, bool training) const {
  Tensors terms = model_.regularization_losses();
  Forward result{model_.call(batch.x, {.training = training, .losses = &terms}), {Tensor()}};
  for (size_t i = 0; i < losses_.size(); ++i) {
    if (!losses_[i]) continue;
    const Tensor loss = at_place(loss_names_[losses_.size() > 1 ? result.losses.size() : 0], [&] {
      return ops::sum(losses_[i](batch.y[i], result.outputs[i], batch.weights.empty() ? Tensor() : batch.weights[i]));
    });
    terms.push_back(loss_weights_[i] == 1 ? loss : loss * loss_weights_[i]);
    if (losses_.size() > 1) result.losses.push_back(loss);
  }
  for (const Tensor& term : terms) result.losses[0] = result.losses[0].defined() ? result.losses[0] + term : term;
  return result;
}

void Stepper::record(const Samples& batch, const Forward& result) {
  const NoGradient no_gradient;
  for (Tracked& tracked : metrics_) {
    const Tensor weights = tracked.is_weighted && !batch.weights.empty() ? batch.weights[tracked.output] : Tensor();
    const std::vector<double> sums =
        tracked.metric.measure(batch.y[tracked.output], result.outputs[tracked.output], weights).to_vector<double>();
    tracked.totals.resize(sums.size());
    for (size_t i = 0; i < sums.size(); ++i) tracked.totals[i] += sums[i];
  }
  for (size_t i = 0; i < loss_totals_.size(); ++i) {
    loss_totals_[i] += result.losses[i].item<double>() * static_cast<double>(batch.count());
  }
  sample_count_ += batch.count();
}

bool Stepper::train(const Samples& batch) {
  if (trainable_.empty()) fail("model '{}' has no trainable weights", model_.name());
  const Optimizer& optimizer = model_.compile_options()->optimizer;
  optimizer.iterations();  // An optimizer that tarn lacks fails here, before anything changes.
  const Samples local = batch.on(model_.device());
  const Tensors statistics(statistics_.begin(), statistics_.end());
  const auto undo = [&] {
    for (size_t i = 0; i < statistics.size(); ++i) statistics_[i].assign(statistics[i]);
  };
  Tensors gradients;
  try {
    GradientTape tape({.persistent = false});
    const Forward result = forward(local, true);
    if (!std::isfinite(result.losses[0].item<double>())) return undo(), false;
    record(local, result);
    gradients = tape.gradient(result.losses[0], trainable_);
  } catch (const Error&) {
    undo();
    throw;
  }
  optimizer.apply(gradients, trainable_);
  return true;
}

void Stepper::test(const Samples& batch) {
  const NoGradient no_gradient;
  const Samples local = batch.on(model_.device());
  record(local, forward(local, false));
}

Logs Stepper::logs() const {
  Logs logs;
  for (size_t i = 0; i < loss_names_.size(); ++i)
    logs.entry(loss_names_[i]) = loss_totals_[i] / static_cast<double>(sample_count_);
  for (const Tracked& tracked : metrics_) logs.entry(tracked.name) = tracked.metric.result(tracked.totals);
  return logs;
}

void Stepper::reset() {
  loss_totals_.assign(loss_names_.size(), 0);
  sample_count_ = 0;
  for (Tracked& tracked : metrics_) tracked.totals.clear();
}

}  // namespace tarn
