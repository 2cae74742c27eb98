// Schedules are written with ops, so that the step count never has to leave the device.

#include <tarn/fields.hpp>
#include <tarn/ops.hpp>
#include <tarn/schedules.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "layers/config/names.hpp"

namespace tarn {
namespace {

using namespace ops;
using Rule = std::function<Tensor(const Tensor&)>;

void step_count(Fields& fields, std::string_view key, int64_t& steps) {
  fields.required(key, steps);
  if (steps < 1 && !fields.config()[key].is_null()) fail("{} must be at least 1, got {}", key, steps);
}

void describe(Fields& fields, CosineDecayOptions& o) {
  fields.required("initial_learning_rate", o.initial_learning_rate);
  step_count(fields, "decay_steps", o.decay_steps);
  fields("alpha", o.alpha);
  fields("warmup_target", o.warmup_target);
  fields("warmup_steps", o.warmup_steps);
  if (o.warmup_steps < 0) fail("warmup_steps must not be negative, got {}", o.warmup_steps);
}

void describe(Fields& fields, CosineDecayRestartsOptions& o) {
  fields.required("initial_learning_rate", o.initial_learning_rate);
  step_count(fields, "first_decay_steps", o.first_decay_steps);
  fields("t_mul", o.t_mul);
  fields("m_mul", o.m_mul);
  fields("alpha", o.alpha);
  if (!(o.t_mul > 0)) fail("t_mul must be above 0, got {}", o.t_mul);
}

void describe(Fields& fields, DecayOptions& o) {
  fields.required("initial_learning_rate", o.initial_learning_rate);
  step_count(fields, "decay_steps", o.decay_steps);
  fields.required("decay_rate", o.decay_rate);
  fields("staircase", o.staircase);
}

void describe(Fields& fields, PolynomialDecayOptions& o) {
  fields.required("initial_learning_rate", o.initial_learning_rate);
  step_count(fields, "decay_steps", o.decay_steps);
  fields("end_learning_rate", o.end_learning_rate);
  fields("power", o.power);
  fields("cycle", o.cycle);
}

void describe(Fields& fields, PiecewiseConstantDecayOptions& o) {
  fields.required("boundaries", o.boundaries);
  fields.required("values", o.values);
  if (o.values.size() != o.boundaries.size() + 1 || !std::is_sorted(o.boundaries.begin(), o.boundaries.end())) {
    fail("expected rising boundaries and one value more than those, got {} and {}", o.boundaries.size(),
         o.values.size());
  }
}

/// From 1 at progress 0 down to 0 at progress 1.
Tensor half_cosine(const Tensor& progress) { return 0.5 * (1 + cos(std::numbers::pi * progress)); }

Tensor cosine(const CosineDecayOptions& o, const Tensor& step) {
  const int64_t warmup = o.warmup_target ? o.warmup_steps : 0;
  const double peak = o.warmup_target.value_or(o.initial_learning_rate);
  Tensor decayed =
      peak * ((1 - o.alpha) * half_cosine(minimum(step - warmup, o.decay_steps) / o.decay_steps) + o.alpha);
  if (warmup == 0) return decayed;
  return where(less(step, warmup), (peak - o.initial_learning_rate) * (step / warmup) + o.initial_learning_rate,
               decayed);
}

Tensor cosine_restarts(const CosineDecayRestartsOptions& o, const Tensor& step) {
  const Tensor periods = step / o.first_decay_steps;
  const Tensor restarts = floor(o.t_mul == 1 ? periods : log(1 - periods * (1 - o.t_mul)) / std::log(o.t_mul));
  const Tensor length = power(o.t_mul, restarts);
  const Tensor start = o.t_mul == 1 ? restarts : (1 - length) / (1 - o.t_mul);
  return o.initial_learning_rate *
         ((1 - o.alpha) * power(o.m_mul, restarts) * half_cosine((periods - start) / length) + o.alpha);
}

Tensor periods_at(const DecayOptions& o, const Tensor& step) {
  return o.staircase ? floor(step / o.decay_steps) : step / o.decay_steps;
}

Tensor exponential(const DecayOptions& o, const Tensor& step) {
  return o.initial_learning_rate * power(o.decay_rate, periods_at(o, step));
}

Tensor inverse_time(const DecayOptions& o, const Tensor& step) {
  return o.initial_learning_rate / (1 + o.decay_rate * periods_at(o, step));
}

Tensor polynomial(const PolynomialDecayOptions& o, const Tensor& step) {
  const Tensor periods = step / o.decay_steps;
  const Tensor progress = o.cycle ? periods / maximum(ceil(periods), 1) : minimum(periods, 1);
  return (o.initial_learning_rate - o.end_learning_rate) * power(1 - progress, o.power) + o.end_learning_rate;
}

Tensor piecewise(const PiecewiseConstantDecayOptions& o, const Tensor& step) {
  Tensor rate = Tensor::scalar(o.values[0], step.dtype(), step.device());
  for (size_t i = 0; i < o.boundaries.size(); ++i) rate = where(greater(step, o.boundaries[i]), o.values[i + 1], rate);
  return rate;
}

template <class Options>
std::function<Rule(Fields&)> reader(Tensor (*rate)(const Options&, const Tensor&)) {
  return [rate](Fields& fields) -> Rule {
    Options options;
    describe(fields, options);
    return std::bind_front(rate, options);
  };
}

template <class Options>
LearningRate schedule_with(const char* class_name, Options options) {
  Fields fields;
  at_place(class_name, [&] { describe(fields, options); });
  return LearningRate(keras_object("keras.optimizers.schedules", class_name, fields.config()));
}

}  // namespace

LearningRate::LearningRate(double rate) : LearningRate(Config(rate)) {}

LearningRate::LearningRate(const Config& config) : config_(config) {
  if (!config.is_object()) {
    const double rate = config.as_number();
    if (!(rate >= 0) || std::isinf(rate)) fail("the learning rate must be finite and not negative, got {}", rate);
    config_ = rate;
    function_ = [rate](const Tensor& step) { return Tensor::scalar(rate, DType::float32, step.device()); };
    return;
  }
  static const Catalog<std::function<Rule(Fields&)>> schedules("learning rate schedule",
                                                               {{"CosineDecay", reader(cosine)},
                                                                {"CosineDecayRestarts", reader(cosine_restarts)},
                                                                {"ExponentialDecay", reader(exponential)},
                                                                {"InverseTimeDecay", reader(inverse_time)},
                                                                {"PiecewiseConstantDecay", reader(piecewise)},
                                                                {"PolynomialDecay", reader(polynomial)}});
  const NamedConfig named(config);
  named.require_keras_class("learning rate schedule");
  const auto read = schedules.at(named.name);
  at_place(named.name, [&] {
    Fields fields(named.options);
    fields.ignore({"name"});
    function_ = read(fields);
    fields.finish();
  });
  config_ = keras_object("keras.optimizers.schedules", named.name, named.options);
}

double LearningRate::at(int64_t step) const {
  return function_(Tensor::scalar(static_cast<double>(step))).item<double>();
}

LearningRate CosineDecay(const CosineDecayOptions& options) { return schedule_with("CosineDecay", options); }
LearningRate ExponentialDecay(const DecayOptions& options) { return schedule_with("ExponentialDecay", options); }
LearningRate InverseTimeDecay(const DecayOptions& options) { return schedule_with("InverseTimeDecay", options); }
LearningRate PolynomialDecay(const PolynomialDecayOptions& options) {
  return schedule_with("PolynomialDecay", options);
}

LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options) {
  return schedule_with("CosineDecayRestarts", options);
}

LearningRate PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options) {
  return schedule_with("PiecewiseConstantDecay", options);
}

}  // namespace tarn
