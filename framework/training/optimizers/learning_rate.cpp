// The LearningRate handle, and the registry of schedules.

#include <tarn/ops.hpp>

#include <cmath>

#include "framework/training/class_registry.hpp"
#include "framework/training/optimizers/schedules.hpp"

namespace tarn {
namespace {

ClassRegistry<ScheduleImpl>& schedule_registry() {
  const auto exact_spelling = [](std::string_view name) { return std::string(name); };
  static ClassRegistry<ScheduleImpl> registry("learning rate schedule", builtin_schedules(), exact_spelling);
  return registry;
}

Config schedule_config(const ScheduleImpl& schedule, const Config& options) {
  if (!schedule_registry().is_builtin(schedule)) return users_object(schedule.class_name(), options);
  return keras_object("keras.optimizers.schedules", schedule.class_name(), options);
}

}  // namespace

LearningRate::LearningRate(double rate) : LearningRate(Config(rate)) {}

LearningRate::LearningRate(const Config& config) {
  if (!config.is_object()) {
    const double rate = config.as_number();
    if (!(rate >= 0) || std::isinf(rate)) fail("the learning rate must be finite and not negative, got {}", rate);
    config_ = rate;
    return;
  }
  const NamedConfig named(config);
  std::unique_ptr<ScheduleImpl> schedule = schedule_registry().make(named);
  in_context(named.name, [&] {
    Fields fields(named.options);
    fields.ignore({"name"});
    schedule->describe(fields);
    fields.finish();
  });
  // A built-in schedule keeps its options as they were given, which is how checkpoints have them.
  const bool is_builtin = schedule_registry().is_builtin(*schedule);
  config_ = schedule_config(*schedule, is_builtin ? named.options : written_options(*schedule));
  schedule_ = std::move(schedule);
}

LearningRate::LearningRate(std::unique_ptr<ScheduleImpl> schedule) {
  if (!schedule) fail("a LearningRate is given a null ScheduleImpl");
  config_ = schedule_config(*schedule, written_options(*schedule));
  schedule_ = std::move(schedule);
}

Tensor LearningRate::operator()(const Tensor& step) const {
  if (!schedule_) return Tensor::scalar(config_.as_number(), DType::float32, step.device());
  const auto place = [&] { return schedule_->class_name(); };
  return in_context(place, [&] {
    const Tensor rate = schedule_->rate(step);
    if (rate.shape() != step.shape()) fail("the rate has shape {}; expected {}", rate.shape(), step.shape());
    return rate.to(step.device()).to(is_floating(step.dtype()) ? step.dtype() : DType::float32);
  });
}

double LearningRate::at(int64_t step) const {
  return (*this)(Tensor::scalar(static_cast<double>(step))).item<double>();
}

void register_schedule(const ScheduleFactory& make) { schedule_registry().add(make); }

}  // namespace tarn
