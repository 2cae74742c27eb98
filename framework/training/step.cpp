#include "framework/training/step.hpp"

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/replicas.hpp"
#include "autograd/tensor_data.hpp"
#include "backends/fail.hpp"
#include "framework/model_impl.hpp"
#include "framework/training/targets.hpp"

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

/// Moving statistics that each rank has updated from its own samples become the same on all.
void average_changes(const Variables& statistics, const Tensors& earlier) {
  Tensors changes;
  for (size_t i = 0; i < statistics.size(); ++i) {
    if (is_floating(earlier[i].dtype())) changes.push_back((statistics[i] - earlier[i]) * Replicas::current()->share());
  }
  if (changes.empty()) return;
  changes = Replicas::current()->total(changes);
  for (size_t i = 0, next = 0; i < statistics.size(); ++i) {
    if (is_floating(earlier[i].dtype())) statistics[i].assign(earlier[i] + changes[next++]);
  }
}

}  // namespace

Stepper::Stepper(const Model& model, bool training, Communicator* ranks, bool sync_batch_norm)
    : model_(model), is_training_(training), ranks_(ranks), sync_batch_norm_(sync_batch_norm) {
  std::shared_ptr<StepState>& shared = model.model_impl().training;
  if (!shared) shared = std::make_shared<StepState>();
  state_ = shared;
  mode_ = &state_->modes[training ? 1 : 0];

  const size_t outputs = model.model_impl().output_names().size();
  for (size_t i = 0; i < outputs; ++i) losses_.push_back(loss_of_output(model, i));
  loss_names_ = loss_log_names(model);
  metrics_ = logged_metrics(model);
  const CompileOptions& options = *model.compile_options();
  loss_weights_ = options.loss_weights.empty() ? std::vector<double>(outputs, 1) : options.loss_weights;
  reset();
}

Stepper::Forward Stepper::forward(const Samples& batch, int64_t first_sample) const {
  Tensors terms = model_.regularization_losses();
  Forward result{model_.call(batch.x, {.training = is_training_, .losses = &terms, .first_sample = first_sample}),
                 {Tensor()}};
  for (Tensor& term : terms) term = ranks_ != nullptr ? term * Replicas::current()->share() : term;
  for (size_t i = 0; i < losses_.size(); ++i) {
    if (!losses_[i]) continue;
    const Tensor loss = at_place(loss_names_[losses_.size() > 1 ? result.losses.size() : 0], [&] {
      const LossRule& rule = losses_[i].rule();
      const Tensor labels = labels_as(rule.labels, batch.y[i], result.outputs[i]);
      const Tensor weights = batch.weights.empty() ? Tensor() : batch.weights[i];
      return ops::sum(
          reduced_loss(rule, labels, result.outputs[i], weights, ranks_ != nullptr ? Replicas::current() : nullptr));
    });
    terms.push_back(loss_weights_[i] == 1 ? loss : loss * loss_weights_[i]);
    if (losses_.size() > 1) result.losses.push_back(loss);
  }
  for (const Tensor& term : terms) result.losses[0] = result.losses[0].defined() ? result.losses[0] + term : term;
  return result;
}

/// What one step adds to the totals.
Tensor Stepper::sums_of(const Samples& batch, const Forward& result, int64_t whole) const {
  const NoGradient no_gradient;
  const auto count = static_cast<double>(whole);
  const double once = ranks_ == nullptr || ranks_->rank() == 0 ? 1 : 0;
  Tensors parts{Tensor({2}, std::vector{once * count, once}, model_.device())};
  for (const Tensor& loss : result.losses) parts.push_back(ops::reshape(loss * count, {1}));
  state_->metric_sizes.clear();
  for (const LoggedMetric& tracked : metrics_) {
    const Tensor weights = tracked.is_weighted && !batch.weights.empty() ? batch.weights[tracked.output] : Tensor();
    const Loss& loss = losses_[tracked.output];
    const Tensor& output = result.outputs[tracked.output];
    const Tensor labels = labels_as(form_for(tracked.metric, loss), batch.y[tracked.output], output);
    const Tensor predictions = predictions_for(tracked.metric, loss, output);
    parts.push_back(ops::reshape(tracked.metric.measure(labels, predictions, weights), {-1}));
    state_->metric_sizes.push_back(parts.back().size());
    if (ranks_ != nullptr) parts.back() = parts.back() * Replicas::current()->presence();
  }
  return ranks_ != nullptr ? Replicas::current()->total({ops::concatenate(parts)})[0] : ops::concatenate(parts);
}

void Stepper::add_to_totals(const Tensor& sums) const {
  Variable& totals = mode_->totals;
  if (!totals.defined() || totals.shape() != sums.shape() || totals.device() != sums.device()) {
    totals = Variable(ops::zeros_like(sums), {"totals", false});
  }
  totals.assign(totals + sums);
}

void Stepper::train(const Samples& batch, Portion portion) const {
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
    const Forward result = forward(batch, portion.first);
    const Tensor sums = sums_of(batch, result, portion.whole);
    const Tensor loss = ranks_ != nullptr ? ops::reshape(ops::slice(sums, {{2, 3}}), {}) : result.losses[0];
    const Tensor is_healthy = ops::logical_and(state_->is_healthy, ops::less(ops::abs(loss), INFINITY));
    state_->is_healthy.assign(is_healthy);
    if (!capture::proceeds_if(is_healthy)) return undo();
    add_to_totals(sums);
    gradients = tape.gradient(result.losses[0], trainable);
  } catch (const Error&) {
    undo();
    throw;
  }
  if (ranks_ != nullptr && !sync_batch_norm_) average_changes(statistics, earlier);
  optimizer.apply(ranks_ != nullptr ? Replicas::current()->total_in_buckets(gradients) : gradients, trainable);
}

void Stepper::run(const Samples& batch, Portion portion) {
  if (state_ != model_.model_impl().training)
    fail("the model was compiled or changed during fit or evaluate; do that between calls");
  if (ranks_ == nullptr) portion = {0, batch.count(), batch.count()};
  const auto step = [&](const Tensors& arrays) {
    const NoGradient no_gradient;
    std::optional<Replicas> replicas;
    if (ranks_ != nullptr) replicas.emplace(*ranks_, portion, sync_batch_norm_);
    const Samples local = batch.holding(arrays);
    is_training_ ? train(local, portion) : add_to_totals(sums_of(local, forward(local, portion.first), portion.whole));
    return Tensors();
  };
  const Tensors arrays = batch.on(model_.device()).arrays();
  if (ranks_ != nullptr && !shared_plans_.contains(portion.whole))
    shared_plans_[portion.whole] = std::make_shared<capture::PlanCache>();
  model_.compile_options()->run_eagerly
      ? step(arrays)
      : (ranks_ != nullptr ? *shared_plans_[portion.whole] : mode_->plans).run(step, arrays);
}

std::vector<std::string> Stepper::log_names() const {
  std::vector<std::string> names = loss_names_;
  for (const LoggedMetric& tracked : metrics_) names.push_back(tracked.name);
  return names;
}

Tensors Stepper::state() const {
  if (!mode_->totals.defined()) return {};
  return {mode_->totals, Tensor({std::ssize(state_->metric_sizes)}, state_->metric_sizes, "cpu")};
}

void Stepper::restore(const Tensors& saved) {
  if (saved.size() != 2) return reset();
  mode_->plans.clear();
  shared_plans_.clear();
  mode_->totals = Variable(saved[0].to(model_.device()), {"totals", false});
  state_->metric_sizes = saved[1].to_vector<int64_t>();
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
  if (has_user_layer(model_)) mode_->plans.clear(), shared_plans_.clear();
  if (mode_->totals.defined()) clear_in_place(mode_->totals, 0);
  state_->is_healthy.to(model_.device());
  if (is_training_) clear_in_place(state_->is_healthy, 1);
}

}  // namespace tarn
