#include <tarn/tape.hpp>

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "autograd/core/recording_notes.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/update.hpp"
#include "framework/training/optimizers/optimizer_settings.hpp"
#include "framework/training/rules.hpp"

namespace tarn {

struct OptimizerState {
  explicit OptimizerState(OptimizerSettings given)
      : settings(std::move(given)), rate(settings.learning_rate(Tensor::scalar(0)), {"learning_rate", false}) {}

  OptimizerSettings settings;
  Variable iterations{Tensor::scalar(0, DType::int64), {"iteration"}};
  Variable rate;  ///< Serves unless the settings hold a schedule.
  Revision schedule_revision;
  /// For each weight: itself, and then its slots.
  std::unordered_map<const VariableData*, Variables> states;

  Config unavailable_config;
  std::string unavailable_reason;

  const Variables& state_of(const Variable& weight) {
    Variables& state = states[&VariableData::of(weight)];
    if (state.empty()) state.push_back(weight);
    while (state.size() <= settings.slot_count()) {
      const auto initialize = [spec = weight.spec(), value = settings.initial_accumulator_value] {
        return Tensor::generate(
            spec,
            [&](void* data) {
              Device::host().backend().fill(value, {data, spec.dtype, &spec.shape});
            },
            Device::host());
      };
      state.emplace_back(weight.spec(), initialize,
                         VariableOptions{fmt::format("{}/slot_{}", weight.name(), state.size() - 1), false});
    }
    // The model may have moved since the last step.
    for (const Variable& slot : state) {
      if (slot.device() != weight.device()) slot.to(weight.device());
      if (slot.dtype() != weight.dtype()) slot.to(weight.dtype());
    }
    return state;
  }

  /// {learning rate, step size}. The powers are float32, as in Keras.
  Tensor rates() const {
    schedule_revision.depend();
    const Tensor step = ops::cast(iterations, DType::float32);
    const Tensor now = settings.learning_rate.is_schedule() ? settings.learning_rate(step) : rate.value();
    if (settings.rule.kind != UpdateRule::Kind::adam) return ops::stack({now, now});
    const auto correction = [&](double beta) { return 1 - ops::power(beta, step + 1); };
    return ops::stack(
        {now, now * ops::sqrt(correction(settings.rule.square_decay)) / correction(settings.rule.momentum)});
  }
};

namespace {

Tensors clipped(const OptimizerSettings& settings, Tensors gradients) {
  const auto squared_norm = [](const Tensor& gradient) { return ops::sum(ops::square(gradient)); };
  const auto shrinkage = [](const Tensor& squared, double limit) {
    return limit / ops::maximum(ops::sqrt(squared), limit);
  };
  if (settings.global_clipnorm) {
    Tensor total = squared_norm(gradients[0]);
    for (size_t i = 1; i < gradients.size(); ++i) total = total + squared_norm(gradients[i]);
    const Tensor factor = shrinkage(total, *settings.global_clipnorm);
    for (Tensor& gradient : gradients) gradient = gradient * factor;
  }
  for (Tensor& gradient : gradients) {
    if (settings.clipnorm) gradient = gradient * shrinkage(squared_norm(gradient), *settings.clipnorm);
    if (settings.clipvalue) gradient = ops::clip(gradient, -*settings.clipvalue, *settings.clipvalue);
  }
  return gradients;
}

}  // namespace

Optimizer::Optimizer(const Config& config)
    : state_(std::make_shared<OptimizerState>(OptimizerSettings::from_config(config))) {}

bool Optimizer::is_supported() const { return state_->unavailable_reason.empty(); }

void Optimizer::require_supported() const {
  if (!is_supported()) fail("{}", state_->unavailable_reason);
}

OptimizerState& Optimizer::state() const {
  require_supported();
  return *state_;
}

void Optimizer::apply(const Tensors& gradients, const Variables& variables) const {
  OptimizerState& own = state();
  const std::string& name = own.settings.class_name;
  if (gradients.size() != variables.size())
    fail("{}: {} gradients for {} variables", name, gradients.size(), variables.size());
  if (variables.empty()) fail("{}: there are no trainable variables", name);
  std::unordered_set<const VariableData*> seen;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Variable& weight = variables[i];
    if (!seen.insert(&VariableData::of(weight)).second) fail("{}: variable '{}' is listed twice", name, weight.name());
    if (gradients[i].shape() == weight.shape() && gradients[i].device() == weight.device()) continue;
    fail("{}: variable '{}' has shape {} on '{}', but its gradient has shape {} on '{}'", name, weight.name(),
         weight.shape(), weight.device().name(), gradients[i].shape(), gradients[i].device().name());
  }
  const NoGradient no_gradient;
  for (const Variable& scalar : {own.iterations, own.rate}) {
    if (scalar.device() != variables[0].device()) scalar.to(variables[0].device());
  }
  const Tensors steps = clipped(own.settings, gradients);
  const Tensor rates = own.rates();
  // Neighbours of one type and device are updated in one pass.
  Variables state;
  Tensors run;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Variable& weight = variables[i];
    if (weight.shape().size() > 0) {
      for (const Variable& part : own.state_of(weight)) state.push_back(part);
      run.push_back(steps[i]);
    }
    const bool goes_on = i + 1 < variables.size() && variables[i + 1].dtype() == weight.dtype() &&
                         variables[i + 1].device() == weight.device() && !weight.options().constraint &&
                         !variables[i + 1].options().constraint;
    if (!goes_on && !run.empty())
      update_variables(own.settings.rule, std::exchange(state, {}), std::exchange(run, {}), rates);
    if (weight.options().constraint) weight.assign(weight.options().constraint(weight));
  }
  own.iterations.assign(own.iterations + 1);
}

Tensor update_bound(const Optimizer& optimizer, const Tensor& largest_gradient) {
  // Momentum adds up many steps, and Adam's first ones exceed the rate.
  constexpr double headroom = 1024;
  const OptimizerState& state = optimizer.state();
  const OptimizerSettings& settings = state.settings;
  Tensor gradient = ops::maximum(largest_gradient, 1);
  for (const std::optional<double>& limit : {settings.clipvalue, settings.clipnorm, settings.global_clipnorm}) {
    if (limit) gradient = ops::minimum(gradient, *limit);
  }
  for (const Variable& scalar : {state.iterations, state.rate}) scalar.to(largest_gradient.device());
  const Tensor step = ops::max(ops::abs(state.rates())) * headroom;
  // The other rules divide the gradient by its running magnitude, and keep its square for that.
  return settings.rule.kind == UpdateRule::Kind::sgd ? step * gradient : step + ops::square(gradient);
}

int64_t Optimizer::iterations() const { return state().iterations.value().item<int64_t>(); }
double Optimizer::learning_rate() const { return state().rates().to_vector<double>()[0]; }

void Optimizer::set_learning_rate(const LearningRate& rate) const {
  if (rate.is_schedule() || state().settings.learning_rate.is_schedule()) state().schedule_revision.advance();
  state().settings.learning_rate = rate;
  state().rate.assign(rate(Tensor::scalar(0)));
}

Variables Optimizer::variables(const Variables& trainable) const {
  OptimizerState& own = state();
  Variables all{own.iterations};
  if (!own.settings.learning_rate.is_schedule()) all.push_back(own.rate);
  // Adam's first two slots alternate; every other slot is listed for all weights before the next.
  const size_t alternating = own.settings.rule.kind == UpdateRule::Kind::adam ? 2 : 0;
  for (const Variable& weight : trainable) {
    for (size_t slot = 1; slot <= alternating; ++slot) all.push_back(own.state_of(weight)[slot]);
  }
  for (size_t slot = alternating + 1; slot <= own.settings.slot_count(); ++slot) {
    for (const Variable& weight : trainable) all.push_back(own.state_of(weight)[slot]);
  }
  return all;
}

Config Optimizer::config() const {
  if (!is_supported()) return state_->unavailable_config;
  OptimizerSettings settings = state_->settings;
  const bool is_changed = !settings.learning_rate.is_schedule() && settings.learning_rate.at(0) != learning_rate();
  if (is_changed) settings.learning_rate = learning_rate();
  return settings.to_config();
}

Optimizer unavailable_optimizer(const Config& config, const std::string& reason) {
  auto state = std::make_shared<OptimizerState>(OptimizerSettings("sgd"));
  state->unavailable_config = config;
  state->unavailable_reason = reason;
  return Optimizer(state);
}

}  // namespace tarn
