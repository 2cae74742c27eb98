#include "framework/training/step.hpp"

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/training/distributed.hpp"
#include "framework/training/losses/targets.hpp"

namespace tarn {
namespace {

/// The places in a step's sums. The losses follow the total one, and the metrics' sums follow those.
constexpr int64_t samples_place = 0;
constexpr int64_t steps_place = 1;
constexpr int64_t loss_place = 2;

/// The floats among `variables` that no longer hold the tensors `earlier`.
Variables reassigned(const Variables& variables, const Tensors& earlier) {
  Variables found;
  for (size_t i = 0; i < variables.size(); ++i) {
    const bool is_same = &TensorData::of(variables[i].value()) == &TensorData::of(earlier[i]);
    if (!is_same && is_floating(earlier[i].dtype())) found.push_back(variables[i]);
  }
  return found;
}

/// A user's metric might give one sum for each sample, say. `earlier` is empty before the first batch.
void check_sums_add_up(const std::vector<LoggedMetric>& metrics, const std::vector<int64_t>& earlier,
                       const std::vector<int64_t>& sizes) {
  for (size_t i = 0; i < earlier.size(); ++i) {
    if (earlier[i] == sizes.at(i)) continue;
    fail("metric '{}' gives {} sums, but gave {} for an earlier batch; their number must not depend on the batch",
         metrics[i].name, sizes[i], earlier[i]);
  }
}

}  // namespace

Stepper::Stepper(const Model& model, bool training, Communicator* ranks, bool sync_batch_norm)
    : model_(model),
      is_training_(training),
      has_own_step_(has_own_step(model, training)),
      ranks_(ranks),
      sync_batch_norm_(sync_batch_norm) {
  if (!has_own_step_) require_compiled_loss(model, training);
  if (!model.compile_options()) {
    fail("model '{}' is not compiled; call compile() first, if only with {{}}", model.name());
  }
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

Stepper::Forward Stepper::forward(const Samples& batch, const BatchShard& shard) const {
  Tensors terms = model_.regularization_losses();
  const CallOptions options{.training = is_training_,
                            .losses = &terms,
                            .first_sample = shard.first_sample(),
                            .sample_count = batch.count(),
                            .shard = sync_batch_norm_ ? shard : BatchShard()};
  const Tensors outputs = model_.call(batch.x, options);
  return with_losses(batch, outputs, terms, shard);
}

Stepper::Forward Stepper::with_losses(const Samples& batch, const Tensors& outputs, Tensors terms,
                                      const BatchShard& shard) const {
  Forward result{outputs, {Tensor()}};
  for (Tensor& term : terms) term = shard.is_distributed() ? term * shard.share() : term;
  for (size_t i = 0; i < losses_.size(); ++i) {
    if (!losses_[i]) continue;
    const LossRule& rule = losses_[i].rule();
    std::string place = loss_names_[losses_.size() > 1 ? result.losses.size() : 0];
    if (rule.is_ctc) place += fmt::format(" of layer '{}'", model_.model_impl().output_names().at(i));
    const Tensor loss = in_context(place, [&] {
      const Tensor labels = labels_as(rule.labels, batch.y[i], result.outputs[i]);
      const Tensor weights = batch.weights.empty() ? Tensor() : batch.weights[i];
      return ops::sum(reduced_loss(rule, labels, result.outputs[i], weights, shard));
    });
    terms.push_back(loss_weights_[i] == 1 ? loss : loss * loss_weights_[i]);
    if (losses_.size() > 1) result.losses.push_back(loss);
  }
  Tensor& total = result.losses[0];
  for (const Tensor& term : terms) total = total.defined() ? total + term : term;
  return result;
}

/// {samples, steps}, which only the first rank counts, since the ranks' sums are added up.
Tensor Stepper::counts_of(const BatchShard& shard) const {
  const double once = ranks_ == nullptr || ranks_->rank() == 0 ? 1 : 0;
  return Tensor({2}, std::vector{once * static_cast<double>(shard.batch_size()), once}, model_.device());
}

/// What one step adds to the totals.
Tensor Stepper::sums_of(const Samples& batch, const Forward& result, const BatchShard& shard) const {
  const NoGradient no_gradient;
  const auto count = static_cast<double>(shard.batch_size());
  Tensors parts{counts_of(shard)};
  for (const Tensor& loss : result.losses) parts.push_back(ops::reshape(loss * count, {1}));
  std::vector<int64_t> sizes;
  const InheritedShard inherited(shard);  // For a loss of the whole batch that serves as a metric.
  for (const LoggedMetric& tracked : metrics_) {
    Tensor weights = tracked.is_weighted && !batch.weights.empty() ? batch.weights[tracked.output] : Tensor();
    const Loss& loss = losses_[tracked.output];
    const std::optional<int64_t> ignored = model_.data_facts().ignored_class();
    if (ignored && loss && loss.rule().ignore_class == ignored) {
      const Tensor counts =
          ops::not_equal(
              class_targets(batch.y[tracked.output], result.outputs[tracked.output], loss.rule().labels.axis), *ignored)
              .to(model_.dtype());
      weights = weights.defined() ? counts * weights_for(counts, weights) : counts;
    }
    const Tensor& output = result.outputs[tracked.output];
    const Tensor labels = labels_as(form_for(tracked.metric, loss), batch.y[tracked.output], output);
    const Tensor predictions = predictions_for(tracked.metric, loss, output);
    parts.push_back(ops::reshape(tracked.metric.measure(labels, predictions, weights), {-1}));
    sizes.push_back(parts.back().size());
    if (!shard.has_samples()) parts.back() = parts.back() * 0;
  }
  check_sums_add_up(metrics_, state_->metric_sizes, sizes);
  state_->metric_sizes = sizes;
  return all_reduce_together({ops::concatenate(parts)}, shard)[0];
}

void Stepper::add_to_totals(const Tensor& sums) const {
  Variable& totals = mode_->totals;
  if (!totals.defined() || totals.shape() != sums.shape() || totals.device() != sums.device()) {
    totals = Variable(ops::zeros_like(sums), {"totals", false});
  }
  totals.assign(totals + sums);
}

void Stepper::test(const Samples& batch, const BatchShard& shard) const {
  add_to_totals(sums_of(batch, forward(batch, shard), shard));
}

void Stepper::train(const Samples& batch, const BatchShard& shard) const {
  const Optimizer& optimizer = model_.compile_options()->optimizer;
  optimizer.require_supported();

  const Variables statistics = model_.non_trainable_weights();
  const Tensors earlier(statistics.begin(), statistics.end());
  const auto undo = [&] {
    for (size_t i = 0; i < statistics.size(); ++i) statistics[i].assign(earlier[i]);
  };
  std::optional<PendingUpdate> update;
  try {
    Variables trainable;
    Tensors gradients;
    Tensor sums;
    Tensor loss;
    {
      GradientTape tape({.persistent = false});
      const Forward result = forward(batch, shard);
      // Only now, since the call may have built a layer that serves only in training.
      trainable = model_.trainable_weights();
      if (trainable.empty()) fail("model '{}' has no trainable weights", model_.name());
      sums = sums_of(batch, result, shard);
      loss = result.losses[0];
      gradients = tape.gradient(loss, trainable);
    }
    if (shard.is_distributed()) {
      // The whole batch's loss, so that all ranks come to one verdict.
      loss = (ops::slice(sums, {{loss_place, loss_place + 1}}) / shard.batch_size()).to(loss.dtype());
      if (!sync_batch_norm_) distributed::average_changes(statistics, earlier, shard);
      gradients = all_reduce_in_buckets(gradients, shard);
    }
    update.emplace(optimizer, gradients, trainable);
    if (!state_->guard.admits(loss, trainable, gradients, reassigned(statistics, earlier), *update)) {
      undo();
      return;
    }
    add_to_totals(sums);
  } catch (const Error&) {
    undo();
    throw;
  }
  update->commit();
}

void Stepper::run(const Samples& batch, const BatchShard& shard) {
  const auto batch_of = [&](const Tensors& arrays) { return batch.holding(arrays); };
  run_step(batch_of, batch.on(model_.device()).arrays(), shard,
           ranks_ != nullptr ? shared_plans_[shard.batch_size()] : mode_->plans);
}

void Stepper::run(const ResidentSamples& data, const BatchRows& batch) {
  const auto batch_of = [&](const Tensors& inputs) { return data.take(inputs[0]); };
  const Tensor rows({std::ssize(batch.rows)}, batch.rows, model_.device());
  run_step(batch_of, {rows}, batch.shard, gathering_plans_[ranks_ != nullptr ? batch.shard.batch_size() : 0]);
}

void Stepper::run_step(const std::function<Samples(const Tensors&)>& batch_of, const Tensors& inputs,
                       const BatchShard& shard, PlansPtr& plans) {
  if (state_ != model_.model_impl().training) {
    fail("the model was compiled or changed during fit or evaluate; do that between calls");
  }
  const auto step = [&](const Tensors& arrays) {
    const NoGradient no_gradient;
    if (has_own_step_) {
      run_own_step(batch_of(arrays), shard);
    } else if (is_training_) {
      train(batch_of(arrays), shard);
    } else {
      test(batch_of(arrays), shard);
    }
    return Tensors();
  };
  if (model_.compile_options()->run_eagerly) {
    step(inputs);
    return;
  }
  if (!plans) {
    plans = std::make_shared<capture::PlanCache>(model_.model_impl().plan_memory);
    model_.model_impl().report_fallbacks(*plans, is_training_ ? "training" : "evaluation");
  }
  plans->run(step, inputs, &round_);
}

std::vector<std::string> Stepper::log_names() const {
  std::vector<std::string> names = loss_names_;
  for (const LoggedMetric& tracked : metrics_) names.push_back(tracked.name);
  return names;
}

Tensors Stepper::state() const {
  if (!mode_->totals.defined()) return {};
  return {mode_->totals, Tensor({std::ssize(state_->metric_sizes)}, state_->metric_sizes, Device::host())};
}

void Stepper::restore(const Tensors& saved) {
  if (saved.size() != 2) {
    reset();
    return;
  }
  mode_->plans.reset();
  shared_plans_.clear();
  gathering_plans_.clear();
  mode_->totals = Variable(saved[0].to(model_.device()), {"totals", false});
  state_->metric_sizes = saved[1].to_vector<int64_t>();
}

std::vector<double> Stepper::totals() const {
  return mode_->totals.defined() ? mode_->totals.value().to_vector<double>() : std::vector<double>(loss_place);
}

int64_t Stepper::steps() const { return static_cast<int64_t>(totals()[steps_place]); }

Logs Stepper::logs() const {
  const std::vector<double> sums = totals();
  Logs logs;
  if (sums[samples_place] == 0) return logs;
  // A step of the model's own has only the counts here, unless it has used the compiled loss.
  if (std::ssize(sums) == loss_place) {
    mode_->logged.append_to(logs);
    return logs;
  }
  auto next = sums.begin() + loss_place;
  for (const std::string& name : loss_names_) logs.entry(name) = *next++ / sums[samples_place];
  for (size_t i = 0; i < metrics_.size(); next += state_->metric_sizes[i++]) {
    logs.entry(metrics_[i].name) = metrics_[i].metric.result({next, next + state_->metric_sizes[i]});
  }
  mode_->logged.append_to(logs);
  return logs;
}

void Stepper::reset() {
  round_ = {};
  mode_->logged.reset();
  if (mode_->totals.defined()) fill_in_place(mode_->totals, 0);
  if (is_training_) state_->guard.reset(model_.device());
}

}  // namespace tarn
