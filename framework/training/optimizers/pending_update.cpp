#include "framework/training/optimizers/pending_update.hpp"

#include <tarn/tape.hpp>

#include <unordered_set>
#include <utility>

#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/magnitudes.hpp"
#include "autograd/ops/update.hpp"
#include "framework/training/optimizers/builtin_optimizer.hpp"
#include "framework/training/optimizers/optimizer_state.hpp"

namespace tarn {
namespace {

void check_gradients_fit(const std::string& optimizer, const Tensors& gradients, const Variables& variables) {
  if (gradients.size() != variables.size()) {
    fail("{}: {} gradients for {} variables", optimizer, gradients.size(), variables.size());
  }
  if (variables.empty()) fail("{}: there are no trainable variables", optimizer);
  std::unordered_set<const VariableData*> seen;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Variable& weight = variables[i];
    const Tensor& gradient = gradients[i];
    const bool is_new = seen.insert(&VariableData::of(weight)).second;
    if (!is_new) fail("{}: variable '{}' is listed twice", optimizer, weight.name());
    if (!is_floating(weight.dtype())) {
      fail("{}: variable '{}' has type {}; expected floats", optimizer, weight.name(), weight.dtype());
    }
    if (gradient.shape() != weight.shape() || gradient.device() != weight.device()) {
      fail("{}: variable '{}' has shape {} on '{}', but its gradient has shape {} on '{}'", optimizer, weight.name(),
           weight.shape(), weight.device().name(), gradient.shape(), gradient.device().name());
    }
  }
}

Tensor squared_norm(const Tensor& gradient) { return ops::sum(ops::square(gradient)); }

/// The factor, at most 1, that brings a norm down to `limit`.
Tensor clipping_factor(const Tensor& squared, double limit) { return limit / ops::maximum(ops::sqrt(squared), limit); }

Tensors clip_gradients(const OptimizerSettings& settings, Tensors gradients) {
  if (settings.global_clipnorm) {
    Tensor total = squared_norm(gradients[0]);
    for (size_t i = 1; i < gradients.size(); ++i) total = total + squared_norm(gradients[i]);
    const Tensor factor = clipping_factor(total, *settings.global_clipnorm);
    for (Tensor& gradient : gradients) gradient = gradient * factor;
  }
  for (Tensor& gradient : gradients) {
    if (settings.clipnorm) gradient = gradient * clipping_factor(squared_norm(gradient), *settings.clipnorm);
    if (settings.clipvalue) gradient = ops::clip(gradient, -*settings.clipvalue, *settings.clipvalue);
  }
  return gradients;
}

Tensor placed_like(const Tensor& value, const Variable& variable) {
  return value.to(variable.device()).to(variable.dtype());
}

void check_new_value(const Variable& variable, const Tensor& value) {
  if (!value.defined()) fail("the update leaves '{}' without a value", variable.name());
  if (value.shape() != variable.shape()) {
    fail("the update gives '{}' the shape {}; expected {}", variable.name(), value.shape(), variable.shape());
  }
}

/// Whether one call of the kernel can update both. A constraint must follow its own weight's update.
bool can_share_kernel(const Variable& a, const Variable& b) {
  return a.dtype() == b.dtype() && a.device() == b.device() && !a.options().constraint && !b.options().constraint;
}

const FusedOptimizer* kernel_for(const OptimizerSettings& settings) {
  return settings.use_ema || settings.accumulation_steps ? nullptr
                                                         : dynamic_cast<const FusedOptimizer*>(settings.impl.get());
}

}  // namespace

Tensor PendingUpdate::Position::if_updating(const Tensor& next, const Tensor& current) const {
  return updates.defined() ? ops::where(updates.to(current.device()), next, current) : next;
}

PendingUpdate::PendingUpdate(Optimizer optimizer, Tensors gradients, Variables variables)
    : optimizer_(std::move(optimizer)),
      gradients_(std::move(gradients)),
      variables_(std::move(variables)),
      fused_(kernel_for(optimizer_.state().settings)) {
  const std::string name = optimizer_.impl().class_name();
  check_gradients_fit(name, gradients_, variables_);
  optimizer_.state().move_scalars_to(variables_.front().device());
  if (fused_ == nullptr) in_context(name, [&] { compute_with_ops(); });
}

void PendingUpdate::compute_with_ops() {
  const NoGradient no_gradient;
  OptimizerState& state = optimizer_.state();
  const OptimizerImpl& impl = optimizer_.impl();
  const Tensor steps_taken = state.iterations;
  Position position{{}, steps_taken};
  if (const std::optional<int64_t> steps = state.settings.accumulation_steps) {
    position.updates = ops::equal(ops::mod(steps_taken + 1, *steps), 0);
    position.iteration = ops::floor_divide(steps_taken, *steps);
  }
  const Tensors gradients = clip_gradients(state.settings, accumulate_gradients(position));
  const Tensor iteration = position.iteration.to(DType::float32);
  // As in Keras, a schedule counts the steps and not the updates.
  const Tensor learning_rate = state.learning_rate(state.iteration());

  const Variables& shared_slots = state.shared_slots(variables_.front());
  Tensors shared(shared_slots.begin(), shared_slots.end());
  impl.update_shared(shared, placed_like(iteration, variables_.front()));
  propose_slots(shared_slots, shared, position);

  for (size_t i = 0; i < variables_.size(); ++i) {
    const Variable& weight = variables_[i];
    if (weight.shape().size() == 0) continue;
    const Variables& slots = state.slots_of(weight);
    Tensors shared_here;
    for (const Tensor& value : shared) shared_here.push_back(placed_like(value, weight));
    OptimizerImpl::Update update{.weight = weight,
                                 .slots = Tensors(slots.begin(), slots.end()),
                                 .gradient = placed_like(gradients[i], weight),
                                 .learning_rate = placed_like(learning_rate, weight),
                                 .iteration = placed_like(iteration, weight),
                                 .shared = shared_here};
    const std::vector<OptimizerImpl::Slot> described = impl.slots_for(weight);
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      // The slot may have been filled before other weights were loaded.
      if (described.at(slot).starts_as_weight)
        update.slots[slot] = ops::where(ops::equal(update.iteration, 0), weight, slots[slot]);
    }
    const double weight_decay = impl.weight_decay_for(weight, state.settings.weight_decay);
    if (weight_decay != 0) update.weight = update.weight - update.weight * weight_decay * update.learning_rate;
    impl.update(update);

    check_new_value(weight, update.weight);
    const auto& constraint = weight.options().constraint;
    const Tensor next = average_weight(weight, position.if_updating(update.weight, weight), position);
    propose(weight, constraint ? constraint(next) : next);
    propose_slots(slots, update.slots, position);
  }
}

Tensors PendingUpdate::accumulate_gradients(const Position& position) {
  OptimizerState& state = optimizer_.state();
  if (!state.settings.accumulation_steps) return gradients_;
  Tensors means = gradients_;
  for (size_t i = 0; i < means.size(); ++i) {
    if (means[i].size() == 0) continue;
    const Variable& earlier = state.averaging_of(variables_[i]).gradient_sum;
    const Tensor sum = earlier + gradients_[i];
    propose(earlier, position.if_updating(ops::zeros_like(sum), sum));
    means[i] = sum / *state.settings.accumulation_steps;
  }
  return means;
}

Tensor PendingUpdate::average_weight(const Variable& weight, const Tensor& next, const Position& position) {
  OptimizerState& state = optimizer_.state();
  if (!state.settings.use_ema) return next;
  const Variable& earlier = state.averaging_of(weight).average;
  const Tensor iteration = position.iteration.to(weight.device());
  const Tensor average =
      ops::where(ops::equal(iteration, 0), next, moving_average(earlier, next, state.settings.ema_momentum));
  propose(earlier, average);
  const std::optional<int64_t> frequency = state.settings.ema_overwrite_frequency;
  return frequency ? ops::where(ops::equal(ops::mod(iteration + 1, *frequency), 0), average, next) : next;
}

void PendingUpdate::propose(const Variable& variable, const Tensor& value) {
  check_new_value(variable, value);
  targets_.push_back(variable);
  new_values_.push_back(placed_like(value, variable));
}

void PendingUpdate::propose_slots(const Variables& slots, const Tensors& values, const Position& position) {
  if (values.size() != slots.size()) fail("the update leaves {} slots; expected {}", values.size(), slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    check_new_value(slots[i], values[i]);
    propose(slots[i], position.if_updating(values[i], slots[i]));
  }
}

Tensor PendingUpdate::kernel_rates() const {
  const OptimizerState& state = optimizer_.state();
  const Tensor iteration = state.iteration();
  const Tensor learning_rate = state.learning_rate(iteration);
  return ops::stack({learning_rate, fused_->step_size(learning_rate, iteration)});
}

Tensor PendingUpdate::bound(const Tensor& largest_gradient) const {
  if (fused_ == nullptr) {
    return new_values_.empty() ? largest_gradient : ops::max(largest_magnitudes(new_values_), 0, true);
  }
  // The kernel's results do not exist yet, so they are estimated from above. Momentum adds up many steps, and Adam's
  // first ones exceed the rate.
  constexpr double headroom = 1024;
  const OptimizerSettings& settings = optimizer_.state().settings;
  Tensor gradient = ops::maximum(largest_gradient, 1);
  for (const std::optional<double>& limit : {settings.clipvalue, settings.clipnorm, settings.global_clipnorm}) {
    if (limit) gradient = ops::minimum(gradient, *limit);
  }
  return fused_->largest_result(ops::max(ops::abs(kernel_rates())) * headroom, gradient);
}

std::string PendingUpdate::fault() const {
  return fused_ != nullptr ? "the optimizer's update would overflow"
                           : "the optimizer's update would overflow or give NaN";
}

void PendingUpdate::run_kernel() const {
  OptimizerState& state = optimizer_.state();
  UpdateRule rule = fused_->kernel_rule();
  rule.weight_decay = state.settings.weight_decay;
  const Tensors gradients = clip_gradients(state.settings, gradients_);
  const Tensor rates = kernel_rates();

  // Neighbouring weights gather here, each followed by its slots, until the next cannot share their call.
  Variables group;
  Tensors group_gradients;
  for (size_t i = 0; i < variables_.size(); ++i) {
    const Variable& weight = variables_[i];
    if (weight.shape().size() > 0) {
      const Variables& slots = state.slots_of(weight);
      group.push_back(weight);
      group.insert(group.end(), slots.begin(), slots.end());
      group_gradients.push_back(gradients[i]);
    }
    const bool ends_group = i + 1 == variables_.size() || !can_share_kernel(weight, variables_[i + 1]);
    if (ends_group && !group.empty()) {
      update_variables(rule, group, group_gradients, rates);
      group.clear();
      group_gradients.clear();
    }
    if (weight.options().constraint) weight.assign(weight.options().constraint(weight));
  }
}

void PendingUpdate::commit() const {
  const NoGradient no_gradient;
  if (fused_ != nullptr) run_kernel();
  for (size_t i = 0; i < targets_.size(); ++i) targets_[i].assign(new_values_[i]);
  const Variable& iterations = optimizer_.state().iterations;
  iterations.assign(iterations + 1);
}

}  // namespace tarn
