// The schedules of Keras.

#include "framework/training/optimizers/schedules.hpp"

#include <tarn/ops.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "framework/training/class_registry.hpp"

namespace tarn {
namespace {

/// A missing key is left for `Fields::finish` to report.
void describe_step_count(Fields& fields, std::string_view key, int64_t& steps) {
  fields.required(key, steps);
  if (steps < 1 && !fields.config()[key].is_null()) fail("{} must be at least 1, got {}", key, steps);
}

void describe_decay(Fields& fields, DecayOptions& options) {
  fields.required("initial_learning_rate", options.initial_learning_rate);
  describe_step_count(fields, "decay_steps", options.decay_steps);
  fields.required("decay_rate", options.decay_rate);
  fields("staircase", options.staircase);
}

/// From 1 at progress 0 down to 0 at progress 1.
Tensor half_cosine(const Tensor& progress) { return 0.5 * (1 + ops::cos(std::numbers::pi * progress)); }

Tensor periods_at(const DecayOptions& options, const Tensor& step) {
  const Tensor periods = step / options.decay_steps;
  return options.staircase ? ops::floor(periods) : periods;
}

class CosineDecayImpl final : public ScheduleImpl {
 public:
  explicit CosineDecayImpl(const CosineDecayOptions& options = {}) : options_(options) {}

  std::string class_name() const override { return "CosineDecay"; }

  void describe(Fields& fields) override {
    fields.required("initial_learning_rate", options_.initial_learning_rate);
    describe_step_count(fields, "decay_steps", options_.decay_steps);
    fields("alpha", options_.alpha);
    fields("warmup_target", options_.warmup_target);
    fields("warmup_steps", options_.warmup_steps);
    if (options_.warmup_steps < 0) fail("warmup_steps must not be negative, got {}", options_.warmup_steps);
  }

  Tensor rate(const Tensor& step) const override {
    const int64_t warmup = options_.warmup_target ? options_.warmup_steps : 0;
    const double start = options_.initial_learning_rate;
    const double peak = options_.warmup_target.value_or(start);
    const Tensor progress = ops::minimum(step - warmup, options_.decay_steps) / options_.decay_steps;
    Tensor decayed = peak * ((1 - options_.alpha) * half_cosine(progress) + options_.alpha);
    if (warmup == 0) return decayed;
    const Tensor rising = (peak - start) * (step / warmup) + start;
    return ops::where(ops::less(step, warmup), rising, decayed);
  }

 private:
  CosineDecayOptions options_;
};

/// In units of the first period, the periods' lengths are a geometric series. With t_mul = 2 they start at 0, 1, 3 and
/// 7, so time 4 comes after 2 restarts, and is a quarter of the way through a period of length 4.
class CosineDecayRestartsImpl final : public ScheduleImpl {
 public:
  explicit CosineDecayRestartsImpl(const CosineDecayRestartsOptions& options = {}) : options_(options) {}

  std::string class_name() const override { return "CosineDecayRestarts"; }

  void describe(Fields& fields) override {
    fields.required("initial_learning_rate", options_.initial_learning_rate);
    describe_step_count(fields, "first_decay_steps", options_.first_decay_steps);
    fields("t_mul", options_.t_mul);
    fields("m_mul", options_.m_mul);
    fields("alpha", options_.alpha);
    if (!(options_.t_mul > 0)) fail("t_mul must be above 0, got {}", options_.t_mul);
  }

  Tensor rate(const Tensor& step) const override {
    const double growth = options_.t_mul;
    const Tensor time = step / options_.first_decay_steps;
    const Tensor restarts = ops::floor(growth == 1 ? time : ops::log(1 - time * (1 - growth)) / std::log(growth));
    const Tensor length = ops::power(growth, restarts);
    const Tensor start = growth == 1 ? restarts : (1 - length) / (1 - growth);
    const Tensor height = (1 - options_.alpha) * ops::power(options_.m_mul, restarts);
    return options_.initial_learning_rate * (height * half_cosine((time - start) / length) + options_.alpha);
  }

 private:
  CosineDecayRestartsOptions options_;
};

class ExponentialDecayImpl final : public ScheduleImpl {
 public:
  explicit ExponentialDecayImpl(const DecayOptions& options = {}) : options_(options) {}

  std::string class_name() const override { return "ExponentialDecay"; }

  void describe(Fields& fields) override { describe_decay(fields, options_); }

  Tensor rate(const Tensor& step) const override {
    return options_.initial_learning_rate * ops::power(options_.decay_rate, periods_at(options_, step));
  }

 private:
  DecayOptions options_;
};

class InverseTimeDecayImpl final : public ScheduleImpl {
 public:
  explicit InverseTimeDecayImpl(const DecayOptions& options = {}) : options_(options) {}

  std::string class_name() const override { return "InverseTimeDecay"; }

  void describe(Fields& fields) override { describe_decay(fields, options_); }

  Tensor rate(const Tensor& step) const override {
    return options_.initial_learning_rate / (1 + options_.decay_rate * periods_at(options_, step));
  }

 private:
  DecayOptions options_;
};

class PolynomialDecayImpl final : public ScheduleImpl {
 public:
  explicit PolynomialDecayImpl(const PolynomialDecayOptions& options = {}) : options_(options) {}

  std::string class_name() const override { return "PolynomialDecay"; }

  void describe(Fields& fields) override {
    fields.required("initial_learning_rate", options_.initial_learning_rate);
    describe_step_count(fields, "decay_steps", options_.decay_steps);
    fields("end_learning_rate", options_.end_learning_rate);
    fields("power", options_.power);
    fields("cycle", options_.cycle);
  }

  Tensor rate(const Tensor& step) const override {
    const Tensor periods = step / options_.decay_steps;
    const Tensor progress = options_.cycle ? periods / ops::maximum(ops::ceil(periods), 1) : ops::minimum(periods, 1);
    const double drop = options_.initial_learning_rate - options_.end_learning_rate;
    return drop * ops::power(1 - progress, options_.power) + options_.end_learning_rate;
  }

 private:
  PolynomialDecayOptions options_;
};

class PiecewiseConstantDecayImpl final : public ScheduleImpl {
 public:
  explicit PiecewiseConstantDecayImpl(PiecewiseConstantDecayOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "PiecewiseConstantDecay"; }

  void describe(Fields& fields) override {
    fields.required("boundaries", options_.boundaries);
    fields.required("values", options_.values);
    if (options_.values.size() != options_.boundaries.size() + 1 || !std::ranges::is_sorted(options_.boundaries)) {
      fail("expected rising boundaries and one value more than those, got {} and {}", options_.boundaries.size(),
           options_.values.size());
    }
  }

  Tensor rate(const Tensor& step) const override {
    Tensor value = Tensor::scalar(options_.values[0], step.dtype(), step.device());
    for (size_t i = 0; i < options_.boundaries.size(); ++i) {
      value = ops::where(ops::greater(step, options_.boundaries[i]), options_.values[i + 1], value);
    }
    return value;
  }

 private:
  PiecewiseConstantDecayOptions options_;
};

}  // namespace

std::vector<ScheduleFactory> builtin_schedules() {
  return {make_default<CosineDecayImpl>,      make_default<CosineDecayRestartsImpl>,
          make_default<ExponentialDecayImpl>, make_default<InverseTimeDecayImpl>,
          make_default<PolynomialDecayImpl>,  make_default<PiecewiseConstantDecayImpl>};
}

LearningRate CosineDecay(const CosineDecayOptions& options) { return CosineDecayImpl(options); }

LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options) { return CosineDecayRestartsImpl(options); }

LearningRate ExponentialDecay(const DecayOptions& options) { return ExponentialDecayImpl(options); }

LearningRate InverseTimeDecay(const DecayOptions& options) { return InverseTimeDecayImpl(options); }

LearningRate PolynomialDecay(const PolynomialDecayOptions& options) { return PolynomialDecayImpl(options); }

LearningRate PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options) {
  return PiecewiseConstantDecayImpl(options);
}

}  // namespace tarn
