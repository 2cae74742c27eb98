#pragma once

// Learning rates, and the schedules of Keras.

#include <tarn/config.hpp>
#include <tarn/fields.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

/// The base class of all schedules. They are written in ordinary ops, so the step count never leaves the device.
///
///     class InverseRoot final : public ScheduleImpl {
///      public:
///       std::string class_name() const override { return "InverseRoot"; }
///       Tensor rate(const Tensor& step) const override { return 0.1 * ops::rsqrt(step + 1); }
///     };
///     const Optimizer optimizer = Adam({.learning_rate = InverseRoot()});
class ScheduleImpl {
 public:
  virtual ~ScheduleImpl() = default;

  /// The name in configs and saved files, such as "Warmup" or "my_package>Warmup".
  virtual std::string class_name() const = 0;
  /// Binds each option to its key, and checks it. It serves both reading and writing.
  virtual void describe(Fields& /*fields*/) {}
  /// A scalar, from the number of earlier steps as a float32 scalar. It must depend on nothing else that changes.
  virtual Tensor rate(const Tensor& step) const = 0;
};

/// Makes an instance with its default options.
using ScheduleFactory = std::function<std::unique_ptr<ScheduleImpl>()>;

/// Lets configs and saved models name the class by its `class_name`, which must not be a built-in one's.
void register_schedule(const ScheduleFactory& make);

template <std::derived_from<ScheduleImpl> Impl>
void register_schedule() {
  register_schedule([] { return std::make_unique<Impl>(); });
}

/// A constant, or a schedule over the number of steps taken so far.
class LearningRate {
 public:
  LearningRate(double rate);
  /// A number or a Keras schedule.
  explicit LearningRate(const Config& config);
  /// Keeps a copy of `schedule`, so later changes to the original have no effect.
  template <std::derived_from<ScheduleImpl> Impl>
  LearningRate(Impl schedule) : LearningRate(std::make_unique<Impl>(std::move(schedule))) {}
  explicit LearningRate(std::unique_ptr<ScheduleImpl> schedule);

  bool is_schedule() const { return config_.is_object(); }
  /// The rate after `step` steps. Both are float32 scalars.
  Tensor operator()(const Tensor& step) const;
  /// The same, as a number.
  double at(int64_t step) const;
  /// A number, or a schedule in Keras's form.
  const Config& config() const { return config_; }

 private:
  Config config_;
  std::shared_ptr<const ScheduleImpl> schedule_;  ///< Null for a constant.
};

struct CosineDecayOptions {
  double initial_learning_rate = 0;
  int64_t decay_steps = 0;
  double alpha = 0;                       ///< The final rate, as a share of the peak.
  std::optional<double> warmup_target{};  ///< If given, the rate first rises to it over `warmup_steps`.
  int64_t warmup_steps = 0;
};

struct CosineDecayRestartsOptions {
  double initial_learning_rate = 0;
  int64_t first_decay_steps = 0;
  double t_mul = 2;  ///< Each period is this many times as long as the one before.
  double m_mul = 1;  ///< Each period starts this many times as high as the one before.
  double alpha = 0;  ///< The lowest rate, as a share of the initial one.
};

struct DecayOptions {
  double initial_learning_rate = 0;
  int64_t decay_steps = 0;
  double decay_rate = 1;
  bool staircase = false;  ///< Rounds step / decay_steps down.
};

struct PolynomialDecayOptions {
  double initial_learning_rate = 0;
  int64_t decay_steps = 0;
  double end_learning_rate = 1e-4;
  double power = 1;
  bool cycle = false;  ///< Past `decay_steps`, decays towards the next multiple of it.
};

struct PiecewiseConstantDecayOptions {
  std::vector<int64_t> boundaries{};  ///< The last step of each value but the last.
  std::vector<double> values{};
};

/// peak * ((1 - alpha) * (1 + cos(pi * step / decay_steps)) / 2 + alpha), and constant after `decay_steps`.
LearningRate CosineDecay(const CosineDecayOptions& options);
/// Cosine decay that starts again after each period.
LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options);
/// initial_learning_rate * decay_rate^(step / decay_steps).
LearningRate ExponentialDecay(const DecayOptions& options);
/// initial_learning_rate / (1 + decay_rate * step / decay_steps).
LearningRate InverseTimeDecay(const DecayOptions& options);
/// (initial - end) * (1 - step / decay_steps)^power + end, and constant after `decay_steps`.
LearningRate PolynomialDecay(const PolynomialDecayOptions& options);
/// values[0] up to and including boundaries[0], then values[1], and so on.
LearningRate PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options);

/// These let `Fields` bind a LearningRate.
inline void from_config(const Config& config, LearningRate& value) { value = LearningRate(config); }
inline Config to_config(const LearningRate& value) { return value.config(); }

}  // namespace tarn
