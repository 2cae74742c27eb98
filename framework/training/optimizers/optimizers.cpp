// The Optimizer handle.

#include <tarn/optimizers.hpp>

#include <map>

#include "framework/training/optimizers/optimizer_state.hpp"
#include "framework/training/optimizers/pending_update.hpp"
#include "framework/training/rules.hpp"

namespace tarn {

Optimizer::Optimizer(const Config& config)
    : state_(std::make_shared<OptimizerState>(OptimizerSettings::from_config(config))) {}

Optimizer::Optimizer(std::unique_ptr<OptimizerImpl> impl, const OptimizerOptions& options)
    : state_(std::make_shared<OptimizerState>(OptimizerSettings(std::move(impl), options))) {}

bool Optimizer::is_supported() const { return state_->unavailable_reason.empty(); }

void Optimizer::require_supported() const {
  if (!is_supported()) fail("{}", state_->unavailable_reason);
}

OptimizerState& Optimizer::state() const {
  require_supported();
  return *state_;
}

const OptimizerImpl& Optimizer::impl() const { return *state().settings.impl; }

void Optimizer::apply(const Tensors& gradients, const Variables& variables) const {
  PendingUpdate(*this, gradients, variables).commit();
}

void Optimizer::finalize_variable_values(const Variables& variables) const {
  OptimizerState& own = state();
  // Before the first step, the averages mean nothing.
  if (!own.settings.use_ema || own.iterations.value().item<int64_t>() == 0) return;
  for (const Variable& weight : variables) weight.assign(own.averaging_of(weight).average);
}

int64_t Optimizer::iterations() const {
  return state().iterations.value().item<int64_t>() / state().settings.accumulation_steps.value_or(1);
}

double Optimizer::learning_rate() const { return state().learning_rate(state().iteration()).item<double>(); }

void Optimizer::set_learning_rate(const LearningRate& rate) const {
  OptimizerState& own = state();
  // A constant is a variable, which a replay reads afresh. A schedule is part of the recorded ops.
  if (rate.is_schedule() || own.settings.learning_rate.is_schedule()) own.schedule_revision.advance();
  own.settings.learning_rate = rate;
  own.rate.assign(rate(Tensor::scalar(0)));
}

Variables Optimizer::variables(const Variables& trainable) const {
  OptimizerState& own = state();
  Variables all{own.iterations};
  if (!own.settings.learning_rate.is_schedule()) all.push_back(own.rate);
  if (trainable.empty()) return all;

  for (const auto member : {&OptimizerState::Averaging::average, &OptimizerState::Averaging::gradient_sum}) {
    for (const Variable& weight : trainable) all.push_back(own.averaging_of(weight).*member);
  }
  std::erase(all, Variable());

  std::map<int, Variables> groups;
  for (const Variable& weight : trainable) {
    const std::vector<OptimizerImpl::Slot> described = impl().slots_for(weight);
    const Variables& slots = own.slots_of(weight);
    for (size_t i = 0; i < slots.size(); ++i) groups[described.at(i).group].push_back(slots[i]);
  }
  for (const auto& [group, slots] : groups) all.insert(all.end(), slots.begin(), slots.end());
  const Variables& shared = own.shared_slots(trainable.front());
  all.insert(all.end(), shared.begin(), shared.end());
  return all;
}

Config Optimizer::config() const {
  if (!is_supported()) return state_->unavailable_config;
  OptimizerSettings settings = state_->settings;
  // A file or checkpoint may have assigned the variable. If not, the rate keeps the digits that it was given with.
  const bool is_changed = !settings.learning_rate.is_schedule() && settings.learning_rate.at(0) != learning_rate();
  if (is_changed) settings.learning_rate = learning_rate();
  return settings.to_config();
}

Optimizer unavailable_optimizer(const Config& config, const std::string& reason) {
  Optimizer stand_in = SGD();
  OptimizerState& state = stand_in.state();
  state.unavailable_config = config;
  state.unavailable_reason = reason;
  return stand_in;
}

}  // namespace tarn
