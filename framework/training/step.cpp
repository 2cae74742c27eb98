#include "framework/training/step.hpp"

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/tensor_data.hpp"
#include "backends/fail.hpp"
#include "framework/model_impl.hpp"

namespace tarn {
namespace {

/// The memory stays where it is, so a device's recording of the step stays valid.
void clear_in_place(const Variable& variable, double value) {
  VariableData& data = VariableData::of(variable);
  if (!TensorData::is_unshared(data.value))
    return variable.assign(ops::full(variable.shape(), value, variable.dtype(), variable.device()));
  variable.device().backend().fill(value,
                                   {TensorData::of(data.value).values().data(), variable.dtype(), &variable.shape()});
  ++data.version;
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

Stepper::Stepper(const Model& model, bool training) : model_(model), is_training_(training), loss_names_{"loss"} {
  std::shared_ptr<StepState>& shared = model.model_impl().training;
  if (!shared) shared = std::make_shared<StepState>();
  state_ = shared;
  mode_ = &state_->modes[training ? 1 : 0];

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

Stepper::Forward Stepper::forward(const Samples& batch) const {
  Tensors terms = model_.regularization_losses();
  Forward result{model_.call(batch.x, {.training = is_training_, .losses = &terms}), {Tensor()}};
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

void Stepper::record(const Samples& batch, const Forward& result) const {
  const NoGradient no_gradient;
  const auto count = static_cast<double>(batch.count());
  Tensors parts{Tensor({2}, std::vector<double>{count, 1}, model_.device())};
  for (const Tensor& loss : result.losses) parts.push_back(ops::reshape(loss * count, {1}));
  state_->metric_sizes.clear();
  for (const Tracked& tracked : metrics_) {
    const Tensor weights = tracked.is_weighted && !batch.weights.empty() ? batch.weights[tracked.output] : Tensor();
    parts.push_back(
        ops::reshape(tracked.metric.measure(batch.y[tracked.output], result.outputs[tracked.output], weights), {-1}));
    state_->metric_sizes.push_back(parts.back().size());
  }
  const Tensor sums = ops::concatenate(parts);
  Variable& totals = mode_->totals;
  if (!totals.defined() || totals.shape() != sums.shape() || totals.device() != sums.device()) {
    totals = Variable(ops::zeros_like(sums), {"totals", false});
  }
  totals.assign(totals + sums);
}

void Stepper::train(const Samples& batch) const {
  const Variables trainable = model_.trainable_weights();
  if (trainable.empty()) fail("model '{}' has no trainable weights", model_.name());
  const Optimizer& optimizer = model_.compile_options()->optimizer;
  if (!optimizer.is_supported()) optimizer.iterations();  // It fails with the reason, before anything changes.

  const Variables statistics = model_.non_trainable_weights();
  const Tensors earlier(statistics.begin(), statistics.end());
  const auto undo = [&] {
    for (size_t i = 0; i < statistics.size(); ++i) statistics[i].assign(earlier[i]);
  };
  Tensors gradients;
  try {
    GradientTape tape({.persistent = false});
    const Forward result = forward(batch);
    const Tensor is_healthy = ops::logical_and(state_->is_healthy, ops::less(ops::abs(result.losses[0]), INFINITY));
    state_->is_healthy.assign(is_healthy);
    if (!capture::proceeds_if(is_healthy)) return undo();
    record(batch, result);
    gradients = tape.gradient(result.losses[0], trainable);
  } catch (const Error&) {
    undo();
    throw;
  }
  optimizer.apply(gradients, trainable);
}

void Stepper::run(const Samples& batch) {
  const auto step = [&](const Tensors& arrays) {
    const NoGradient no_gradient;
    const Samples local = batch.holding(arrays);
    is_training_ ? train(local) : record(local, forward(local));
    return Tensors();
  };
  const Tensors arrays = batch.on(model_.device()).arrays();
  model_.compile_options()->run_eagerly ? step(arrays) : mode_->plans.run(step, arrays);
}

bool Stepper::has_lost_loss() const { return !state_->is_healthy.value().item<bool>(); }

std::vector<double> Stepper::totals() const {
  return mode_->totals.defined() ? mode_->totals.value().to_vector<double>() : std::vector<double>(2);
}

int64_t Stepper::steps() const { return static_cast<int64_t>(totals()[1]); }

Logs Stepper::logs() const {
  const std::vector<double> sums = totals();
  Logs logs;
  if (sums[0] == 0) return logs;
  auto next = sums.begin() + 2;
  for (const std::string& name : loss_names_) logs.entry(name) = *next++ / sums[0];
  for (size_t i = 0; i < metrics_.size(); next += state_->metric_sizes[i++]) {
    logs.entry(metrics_[i].name) = metrics_[i].metric.result({next, next + state_->metric_sizes[i]});
  }
  return logs;
}

void Stepper::reset() {
  // A user's layer may have been changed from outside since it was recorded.
  if (has_user_layer(model_)) mode_->plans.clear();
  if (mode_->totals.defined()) clear_in_place(mode_->totals, 0);
  state_->is_healthy.to(model_.device());
  if (is_training_) clear_in_place(state_->is_healthy, 1);
}

}  // namespace tarn
