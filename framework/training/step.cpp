#include "framework/training/step.hpp"

#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/losses/targets.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn {
namespace {

/// The places in a step's sums. The losses follow the total one, and the metrics' sums follow those.
constexpr int64_t samples_place = 0;
constexpr int64_t steps_place = 1;
constexpr int64_t loss_place = 2;

/// Moving statistics that each rank has updated from its own samples become the same on all.
void average_changes(const Variables& statistics, const Tensors& earlier, const Shard& shard) {
  Tensors changes;
  for (size_t i = 0; i < statistics.size(); ++i) {
    if (is_floating(earlier[i].dtype())) changes.push_back((statistics[i] - earlier[i]) * shard.share());
  }
  if (changes.empty()) return;
  changes = shard.all_reduce(changes);
  for (size_t i = 0, next = 0; i < statistics.size(); ++i) {
    if (is_floating(earlier[i].dtype())) statistics[i].assign(earlier[i] + changes[next++]);
  }
}

/// The floats among `variables` that no longer hold the tensors `earlier`.
Variables reassigned(const Variables& variables, const Tensors& earlier) {
  Variables found;
  for (size_t i = 0; i < variables.size(); ++i) {
    const bool is_same = &TensorData::of(variables[i].value()) == &TensorData::of(earlier[i]);
    if (!is_same && is_floating(earlier[i].dtype())) found.push_back(variables[i]);
  }
  return found;
}

/// Whether two results differ by more than rounding, even where a deep network has magnified it.
bool differ_clearly(const Tensor& got, const Tensor& expected) {
  constexpr double rounding = 2e-3;
  if (got.shape() != expected.shape()) return true;
  const auto norm = [](const Tensor& x) { return std::sqrt(ops::sum(ops::square(x)).item<double>()); };
  return is_floating(got.dtype()) && norm(got - expected) > rounding * norm(expected);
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

capture::PlanCache& Stepper::plans_for(Portion portion) {
  std::shared_ptr<capture::PlanCache>& plans = ranks_ != nullptr ? shared_plans_[portion.whole] : mode_->plans;
  if (!plans) {
    plans = std::make_shared<capture::PlanCache>(model_.model_impl().plan_memory);
    model_.model_impl().report_fallbacks(*plans, is_training_ ? "training" : "evaluation");
  }
  return *plans;
}

std::optional<Shard> Stepper::shard_of(Portion portion) const {
  return ranks_ != nullptr ? std::optional(Shard(*ranks_, portion)) : std::nullopt;
}

/// With a shard, each loss is this rank's part of the whole batch's.
Stepper::Forward Stepper::forward(const Samples& batch, Portion portion, const std::optional<Shard>& shard) const {
  const SharedStatistics statistics(sync_batch_norm_ ? shard : std::nullopt);
  Tensors terms = model_.regularization_losses();
  const CallOptions options{
      .training = is_training_, .losses = &terms, .first_sample = portion.first, .sample_count = batch.count()};
  Forward result{model_.call(batch.x, options), {Tensor()}};
  for (Tensor& term : terms) term = shard ? term * shard->share() : term;
  for (size_t i = 0; i < losses_.size(); ++i) {
    if (!losses_[i]) continue;
    const Tensor loss = at_place(loss_names_[losses_.size() > 1 ? result.losses.size() : 0], [&] {
      const LossRule& rule = losses_[i].rule();
      const Tensor labels = labels_as(rule.labels, batch.y[i], result.outputs[i]);
      const Tensor weights = batch.weights.empty() ? Tensor() : batch.weights[i];
      return ops::sum(reduced_loss(rule, labels, result.outputs[i], weights, shard));
    });
    terms.push_back(loss_weights_[i] == 1 ? loss : loss * loss_weights_[i]);
    if (losses_.size() > 1) result.losses.push_back(loss);
  }
  for (const Tensor& term : terms) result.losses[0] = result.losses[0].defined() ? result.losses[0] + term : term;
  return result;
}

/// What one step adds to the totals.
Tensor Stepper::sums_of(const Samples& batch, const Forward& result, Portion portion) const {
  const NoGradient no_gradient;
  const std::optional<Shard> shard = shard_of(portion);
  const auto count = static_cast<double>(portion.whole);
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
    if (shard && !shard->has_samples()) parts.back() = parts.back() * 0;
  }
  return shard ? shard->all_reduce({ops::concatenate(parts)})[0] : ops::concatenate(parts);
}

void Stepper::add_to_totals(const Tensor& sums) const {
  Variable& totals = mode_->totals;
  if (!totals.defined() || totals.shape() != sums.shape() || totals.device() != sums.device()) {
    totals = Variable(ops::zeros_like(sums), {"totals", false});
  }
  totals.assign(totals + sums);
}

void Stepper::test(const Samples& batch, Portion portion) const {
  add_to_totals(sums_of(batch, forward(batch, portion, shard_of(portion)), portion));
}

void Stepper::train(const Samples& batch, Portion portion) const {
  const Variables trainable = model_.trainable_weights();
  if (trainable.empty()) fail("model '{}' has no trainable weights", model_.name());
  const Optimizer& optimizer = model_.compile_options()->optimizer;
  optimizer.require_supported();

  const Variables statistics = model_.non_trainable_weights();
  const Tensors earlier(statistics.begin(), statistics.end());
  const auto undo = [&] {
    for (size_t i = 0; i < statistics.size(); ++i) statistics[i].assign(earlier[i]);
  };
  const std::optional<Shard> shard = shard_of(portion);
  Tensors gradients;
  try {
    Tensor sums;
    Tensor loss;
    {
      GradientTape tape({.persistent = false});
      const Forward result = forward(batch, portion, shard);
      sums = sums_of(batch, result, portion);
      loss = result.losses[0];
      gradients = tape.gradient(loss, trainable);
    }
    if (shard) {
      // The whole batch's loss, so that all ranks come to one verdict.
      loss = (ops::slice(sums, {{loss_place, loss_place + 1}}) / portion.whole).to(loss.dtype());
      if (!sync_batch_norm_) average_changes(statistics, earlier, *shard);
      gradients = shard->all_reduce_in_buckets(gradients);
    }
    if (!state_->guard.admits(loss, trainable, gradients, reassigned(statistics, earlier), optimizer)) return undo();
    add_to_totals(sums);
  } catch (const Error&) {
    undo();
    throw;
  }
  optimizer.apply(gradients, trainable);
}

bool Stepper::sharing_keeps_results(const Samples& batch) const {
  const NoGradient no_gradient;
  const Substitution unchanged({}, {}, model_.device(), model_.dtype());
  const int64_t whole = batch.count();
  const Portion portion = portion_of(whole, ranks_->rank(), ranks_->size());
  const int64_t first = std::min(portion.first, whole - 1);
  const int64_t last = first + std::max<int64_t>(portion.count, 1);
  const Samples all = batch.on(model_.device());
  const Forward alone = forward(all, {0, whole, whole}, std::nullopt);
  const Forward shared = forward(all.rows(first, last), portion, shard_of(portion));

  bool differs = differ_clearly(shard_of(portion)->all_reduce({shared.losses[0]})[0], alone.losses[0]);
  for (size_t i = 0; i < alone.outputs.size() && portion.count > 0; ++i) {
    const Tensor& expected = alone.outputs[i];
    if (expected.rank() == 0 || expected.shape()[0] % whole != 0) continue;
    const int64_t rows_per_sample = expected.shape()[0] / whole;
    const Tensor own_rows = ops::slice(expected, {{first * rows_per_sample, last * rows_per_sample}});
    differs = differs || differ_clearly(shared.outputs[i], own_rows);
  }
  std::array<double, 1> objections{differs ? 1.0 : 0.0};
  ranks_->sum(objections);
  return objections[0] == 0;
}

void Stepper::run(const Samples& batch, Portion portion) {
  if (state_ != model_.model_impl().training)
    fail("the model was compiled or changed during fit or evaluate; do that between calls");
  if (ranks_ == nullptr) portion = {0, batch.count(), batch.count()};
  const auto step = [&](const Tensors& arrays) {
    const NoGradient no_gradient;
    if (is_training_) {
      train(batch.holding(arrays), portion);
    } else {
      test(batch.holding(arrays), portion);
    }
    return Tensors();
  };
  const Tensors arrays = batch.on(model_.device()).arrays();
  if (model_.compile_options()->run_eagerly) {
    step(arrays);
  } else {
    plans_for(portion).run(step, arrays, &round_);
  }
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
  if (saved.size() != 2) return reset();
  mode_->plans.reset();
  shared_plans_.clear();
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
  auto next = sums.begin() + loss_place;
  for (const std::string& name : loss_names_) logs.entry(name) = *next++ / sums[samples_place];
  for (size_t i = 0; i < metrics_.size(); next += state_->metric_sizes[i++]) {
    logs.entry(metrics_[i].name) = metrics_[i].metric.result({next, next + state_->metric_sizes[i]});
  }
  return logs;
}

void Stepper::reset() {
  round_ = {};
  if (mode_->totals.defined()) fill_in_place(mode_->totals, 0);
  if (is_training_) state_->guard.reset(model_.device());
}

}  // namespace tarn
