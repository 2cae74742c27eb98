#include "framework/training/optimizers/optimizer_state.hpp"

#include <tarn/backend.hpp>
#include <tarn/ops.hpp>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace {

/// It is filled without an op, since its first use may be under any interpreter.
Variable slot_variable(const std::string& name, const TensorSpec& spec, double initial_value) {
  const auto initialize = [spec, initial_value] {
    const auto fill = [&](void* data) {
      Device::host().backend().fill(initial_value, {data, spec.dtype, &spec.shape});
    };
    return Tensor::generate(spec, fill, Device::host());
  };
  return {spec, initialize, {.name = name, .trainable = false}};
}

/// It takes the value that the weight has at its first use.
Variable copy_of_weight(const std::string& name, const Variable& weight) {
  return {weight.spec(), [weight] { return VariableData::of(weight).load(); }, {.name = name, .trainable = false}};
}

/// `usual` is the spec of a slot that asks for no shape.
Variables slot_variables(const std::vector<OptimizerImpl::Slot>& slots, const std::string& owner,
                         const TensorSpec& usual) {
  Variables variables;
  for (const OptimizerImpl::Slot& slot : slots) {
    const TensorSpec spec{slot.shape.value_or(usual.shape), usual.dtype};
    variables.push_back(slot_variable(fmt::format("{}/{}", owner, slot.name), spec, slot.initial_value));
  }
  return variables;
}

/// The model may have moved since the last step.
void follow_weight(const Variables& slots, const Variable& weight) {
  for (const Variable& slot : slots) {
    if (!slot.defined()) continue;
    slot.to(weight.device());
    slot.to(weight.dtype());
  }
}

}  // namespace

OptimizerState::OptimizerState(OptimizerSettings given)
    : settings(std::move(given)), rate(settings.learning_rate(Tensor::scalar(0)), {"learning_rate", false}) {}

OptimizerState::WeightSlots& OptimizerState::entry_of(const Variable& weight) {
  WeightSlots& entry = slots_[&VariableData::of(weight)];
  if (!entry.weight.defined()) {
    const std::vector<OptimizerImpl::Slot> described = settings.impl->slots_for(weight);
    entry = {weight, slot_variables(described, weight.name(), weight.spec()), {}};
    for (size_t i = 0; i < described.size(); ++i) {
      if (described[i].starts_as_weight) entry.slots[i] = copy_of_weight(entry.slots[i].name(), weight);
    }
    if (settings.use_ema) entry.averaging.average = copy_of_weight(weight.name() + "/average", weight);
    if (settings.accumulation_steps)
      entry.averaging.gradient_sum = slot_variable(weight.name() + "/gradient_accumulator", weight.spec(), 0);
  }
  follow_weight(entry.slots, weight);
  follow_weight({entry.averaging.average, entry.averaging.gradient_sum}, weight);
  return entry;
}

const Variables& OptimizerState::slots_of(const Variable& weight) { return entry_of(weight).slots; }

const OptimizerState::Averaging& OptimizerState::averaging_of(const Variable& weight) {
  return entry_of(weight).averaging;
}

const Variables& OptimizerState::shared_slots(const Variable& first_weight) {
  if (!shared_slots_) {
    shared_slots_ = slot_variables(settings.impl->shared_slots(), "optimizer", {Shape(), first_weight.dtype()});
  }
  follow_weight(*shared_slots_, first_weight);
  return *shared_slots_;
}

Variables OptimizerState::weight_slots() const {
  Variables all;
  for (const auto& [weight, entry] : slots_) {
    all.insert(all.end(), entry.slots.begin(), entry.slots.end());
    all.insert(all.end(), {entry.averaging.average, entry.averaging.gradient_sum});
  }
  std::erase(all, Variable());
  return all;
}

void OptimizerState::move_scalars_to(Device device) const {
  iterations.to(device);
  rate.to(device);
}

Tensor OptimizerState::iteration() const { return ops::cast(iterations, DType::float32); }

Tensor OptimizerState::learning_rate(const Tensor& earlier_steps) const {
  schedule_revision.depend();
  return settings.learning_rate.is_schedule() ? settings.learning_rate(earlier_steps) : rate.value();
}

}  // namespace tarn
