#pragma once

// An optimizer, a schedule and a metric as a user would write them.

#include <tarn/tarn.hpp>

namespace tarn::testing {

/// Momentum, scaled by a shared factor that shrinks at each step. "decay" is also a key of Keras 2's optimizers.
struct FadingMomentum final : OptimizerImpl {
  double decay = 0.9;

  std::string class_name() const override { return "FadingMomentum"; }
  void describe(Fields& fields) override { fields("decay", decay); }
  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"velocity"}}; }
  std::vector<Slot> shared_slots() const override { return {{.name = "factor", .initial_value = 1}}; }
  void update_shared(Tensors& shared, const Tensor& /*iteration*/) const override { shared[0] = shared[0] * decay; }
  void update(Update& u) const override {
    u.slots[0] = 0.5 * u.slots[0] + u.gradient;
    u.weight = u.weight - u.learning_rate * u.shared[0] * u.slots[0];
  }
};

struct InverseRootSchedule final : ScheduleImpl {
  double start = 0.1;

  std::string class_name() const override { return "tests>InverseRoot"; }
  void describe(Fields& fields) override { fields("start", start); }
  Tensor rate(const Tensor& step) const override { return start / ops::sqrt(step + 1); }
};

/// A single count, which is no mean.
struct Overshoots final : MetricImpl {
  double margin = 0;

  std::string class_name() const override { return "Overshoots"; }
  void describe(Fields& fields) override { fields("margin", margin); }
  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& /*sample_weight*/) const override {
    return ops::sum(ops::greater(y_pred, dense_targets(y_true, y_pred) + margin));
  }
  double result(const std::vector<double>& totals) const override { return totals[0]; }
};

inline CompileOptions own_rules() {
  FadingMomentum optimizer;
  optimizer.decay = 0.97;
  InverseRootSchedule schedule;
  schedule.start = 0.05;
  Overshoots metric;
  metric.margin = 0.25;
  return {.optimizer = Optimizer(optimizer, {.learning_rate = LearningRate(schedule), .weight_decay = 0.1}),
          .loss = "mse",
          .metrics = {metric}};
}

}  // namespace tarn::testing
