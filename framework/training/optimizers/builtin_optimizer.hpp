#pragma once

// What the built-in optimizers share. Each is a file NAME_optimizer.cpp in this folder, which defines
//
//     std::unique_ptr<OptimizerImpl> NAME_optimizer();
//
// The build lists those functions from the files' names (cmake/builtin_optimizers.cmake). A static object could not
// register them, since a linker drops the parts of a static library that nothing refers to.

#include <tarn/backend.hpp>
#include <tarn/ops.hpp>
#include <tarn/optimizers.hpp>

#include "backends/support/fail.hpp"

namespace tarn {

std::vector<OptimizerFactory> builtin_optimizers();

/// An optimizer whose `update` the backends also have as one kernel, `optimizer_step`. The kernel runs in its place: it
/// decays and updates many weights in one pass, in their own memory.
class FusedOptimizer : public OptimizerImpl {
 public:
  /// Without the weight decay, which is not the class's own option. The kernel takes the slots in the order of `slots`.
  virtual UpdateRule kernel_rule() const = 0;
  /// What the kernel multiplies its direction by.
  virtual Tensor step_size(const Tensor& learning_rate, const Tensor& /*iteration*/) const { return learning_rate; }
  /// The largest number that the kernel computes from a step size and a gradient of these magnitudes. The default is
  /// for a rule that divides the gradient by its running magnitude, and keeps its square for that.
  virtual Tensor largest_result(const Tensor& step, const Tensor& gradient) const {
    return step + ops::square(gradient);
  }
};

/// The part of an options struct that all optimizers have.
template <class Options>
OptimizerOptions common_options(const Options& options) {
  return {options.learning_rate,
          options.weight_decay,
          options.clipnorm,
          options.clipvalue,
          options.global_clipnorm,
          options.use_ema,
          options.ema_momentum,
          options.ema_overwrite_frequency,
          options.gradient_accumulation_steps};
}

/// Binds an option from 0 to 1.
inline void describe_fraction(Fields& fields, std::string_view key, double& value) {
  fields(key, value);
  if (!(value >= 0 && value <= 1)) fail("{} must be from 0 to 1, got {}", key, value);
}

inline void describe_non_negative(Fields& fields, std::string_view key, double& value) {
  fields(key, value);
  if (!(value >= 0)) fail("{} must not be negative, got {}", key, value);
}

inline void describe_moments(Fields& fields, auto& options) {
  describe_fraction(fields, "beta_1", options.beta_1);
  describe_fraction(fields, "beta_2", options.beta_2);
  describe_non_negative(fields, "epsilon", options.epsilon);
}

/// What a moving average that started at 0 falls short by, in the step that follows `iteration` others.
inline Tensor bias_correction(double decay, const Tensor& iteration) { return 1 - ops::power(decay, iteration + 1); }

/// Some of Keras's optimizers round a decay before they take it from 1, which moves 1 - 0.999 by 1e-5 of itself.
inline double rounded_to_float(double decay) { return static_cast<float>(decay); }

/// The next value of an exponential moving average.
inline Tensor moving_average(const Tensor& average, const Tensor& value, double decay) {
  return decay * average + (1 - decay) * value;
}

}  // namespace tarn
