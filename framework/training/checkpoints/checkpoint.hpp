// The state of a call of `fit`, as bytes. A checkpoint file holds them, and the first rank sends them to the others.
#pragma once

#include <tarn/callbacks.hpp>

#include "framework/training/checkpoints/state_file.hpp"
#include "framework/training/step.hpp"

namespace tarn {

/// 0 for a schedule.
double constant_rate(const Optimizer& optimizer);

/// What `fit` knows beyond the model and the callbacks.
struct FitState {
  Training training;
  Stepper stepper;
  std::vector<CallbackPtr> callbacks;  ///< Those that checkpoints keep.
  Config sampling;                     ///< The options of `fit` that order and weigh the samples.
  int64_t shuffle_seed = 0;
  double first_rate = constant_rate(training.model.compile_options()->optimizer);
  int64_t samples_done = 0;  ///< In the current epoch.
  /// Under "training" and "validation". Only the rank that has a checkpoint folder takes them.
  Config fingerprints{};
};

/// What must be the same for a state to fit: the layers without their names, the optimizer, and the size of the data.
Config identity_of(const FitState& state);

std::string state_bytes(const FitState& state);
/// Bytes of another model or other data, or damaged ones, are an error and leave the model as it is.
void restore_state(FitState& state, std::string_view bytes);

}  // namespace tarn
