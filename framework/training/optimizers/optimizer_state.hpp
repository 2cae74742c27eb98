#pragma once

#include <tarn/optimizers.hpp>

#include <unordered_map>

#include "autograd/core/recording_notes.hpp"
#include "framework/training/optimizers/optimizer_config.hpp"

namespace tarn {

/// What is behind an Optimizer handle.
struct OptimizerState {
  explicit OptimizerState(OptimizerSettings given);

  /// The slots of `weight`, on its device and in its type. They are made at the first call and filled on first use.
  const Variables& slots_of(const Variable& weight);
  /// Likewise, its moving average and the sum of its gradients. Each is no variable unless the settings ask for it.
  struct Averaging {
    Variable average;
    Variable gradient_sum;
  };
  const Averaging& averaging_of(const Variable& weight);
  /// The shared slots, on the device and in the type of the first weight.
  const Variables& shared_slots(const Variable& first_weight);
  /// All that `slots_of` has made, in no particular order.
  Variables weight_slots() const;
  void move_scalars_to(Device device) const;
  /// The number of earlier steps as float32, in which Keras computes its schedules and powers too.
  Tensor iteration() const;
  /// The float32 rate of the step that follows `earlier_steps`.
  Tensor learning_rate(const Tensor& earlier_steps) const;

  OptimizerSettings settings;
  Variable iterations{Tensor::scalar(0, DType::int64), {"iteration"}};
  Variable rate;  ///< Serves unless the settings hold a schedule.
  Revision schedule_revision;

  /// For an optimizer that a file names and tarn lacks.
  Config unavailable_config;
  std::string unavailable_reason;

 private:
  struct WeightSlots {
    Variable weight;  ///< Kept so that no other variable gets its address.
    Variables slots;
    Averaging averaging;
  };
  WeightSlots& entry_of(const Variable& weight);

  std::unordered_map<const VariableData*, WeightSlots> slots_;
  std::optional<Variables> shared_slots_;
};

}  // namespace tarn
