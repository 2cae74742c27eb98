// The callbacks that set the learning rate.

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/training/callbacks/monitor.hpp"

namespace tarn {
namespace {

const Optimizer& optimizer_of(const Training& training) { return training.model.compile_options()->optimizer; }

void require_constant_rate(const char* callback, const Training& training) {
  if (optimizer_of(training).config()["config"]["learning_rate"].is_object()) {
    fail("{} sets the learning rate, but the optimizer's is a schedule; give it a number", callback);
  }
}

class PlateauReducer final : public Callback {
 public:
  explicit PlateauReducer(const ReduceLROnPlateauOptions& options)
      : options_(options), monitor_("ReduceLROnPlateau", options.monitor, options.mode, options.min_delta) {
    if (!(options.factor > 0 && options.factor < 1)) {
      fail("ReduceLROnPlateau: factor must be between 0 and 1, got {}", options.factor);
    }
  }

  std::string name() const override { return "ReduceLROnPlateau"; }

  void on_train_begin(Training& training) override {
    monitor_.begin(training);
    require_constant_rate("ReduceLROnPlateau", training);
    monitor_.reset();
    waited_ = 0;
    cooling_ = 0;
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    require_constant_rate("ReduceLROnPlateau", training);
    const Optimizer& optimizer = optimizer_of(training);
    const double rate = optimizer.learning_rate();
    logs.entry("learning_rate") = rate;
    if (cooling_ > 0) {
      --cooling_;
      waited_ = 0;
    }
    if (monitor_.improves(training, logs)) {
      waited_ = 0;
      return;
    }
    if (cooling_ > 0) return;
    ++waited_;
    // The optimizer keeps its rate in float32, so the floor is compared in that type.
    const bool can_fall = rate > static_cast<float>(options_.min_lr);
    if (waited_ < options_.patience || !can_fall) return;
    optimizer.set_learning_rate(std::max(rate * options_.factor, options_.min_lr));
    cooling_ = options_.cooldown;
    waited_ = 0;
  }

  CallbackState state() const override {
    Config values = monitor_.state();
    values.set("waited", waited_);
    values.set("cooling", cooling_);
    return {values};
  }

  void restore(const CallbackState& state) override {
    monitor_.restore(state.values);
    waited_ = state.values["waited"].as_integer();
    cooling_ = state.values["cooling"].as_integer();
  }

 private:
  ReduceLROnPlateauOptions options_;
  Monitor monitor_;
  int64_t waited_ = 0;   ///< Epochs since the last gain or reduction.
  int64_t cooling_ = 0;  ///< Epochs of the cooldown that are left.
};

class Scheduler final : public Callback {
 public:
  explicit Scheduler(std::function<double(int64_t, double)> schedule) : schedule_(std::move(schedule)) {
    if (!schedule_) fail("LearningRateScheduler: the schedule is empty");
  }

  std::string name() const override { return "LearningRateScheduler"; }

  void on_epoch_begin(Training& training) override {
    require_constant_rate("LearningRateScheduler", training);
    const Optimizer& optimizer = optimizer_of(training);
    optimizer.set_learning_rate(schedule_(training.epoch, optimizer.learning_rate()));
  }

  void on_epoch_end(Training& training, Logs& logs) override {
    logs.entry("learning_rate") = optimizer_of(training).learning_rate();
  }

 private:
  std::function<double(int64_t, double)> schedule_;
};

}  // namespace

CallbackPtr ReduceLROnPlateau(const ReduceLROnPlateauOptions& options) {
  return std::make_shared<PlateauReducer>(options);
}

CallbackPtr LearningRateScheduler(std::function<double(int64_t, double)> schedule) {
  return std::make_shared<Scheduler>(std::move(schedule));
}

}  // namespace tarn
