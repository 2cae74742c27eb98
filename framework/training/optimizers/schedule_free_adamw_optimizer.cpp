// Schedule-free AdamW (Defazio et al., 2024). The iterate z follows the gradients, x is its running mean, and the
// weight is beta_1 * x + (1 - beta_1) * z. So x need not be kept.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class ScheduleFreeAdamWImpl final : public OptimizerImpl {
 public:
  explicit ScheduleFreeAdamWImpl(ScheduleFreeAdamWOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "ScheduleFreeAdamW"; }
  OptimizerOptions defaults() const override { return {.learning_rate = ScheduleFreeAdamWOptions().learning_rate}; }

  void describe(Fields& fields) override {
    describe_moments(fields, options_);
    fields("warmup_steps", options_.warmup_steps);
    if (options_.beta_1 == 0) fail("beta_1 must be above 0");
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override {
    return {{.name = "momentum", .starts_as_weight = true}, {"velocity"}};
  }

  void update(Update& u) const override {
    const double beta_1 = options_.beta_1;
    const Tensor step = u.iteration + 1;
    const Tensor rate =
        options_.warmup_steps > 0 ? u.learning_rate * ops::minimum(step / options_.warmup_steps, 1) : u.learning_rate;
    Tensor& iterate = u.slots[0];
    Tensor& mean_square = u.slots[1];
    const Tensor earlier_mean = (u.weight - (1 - beta_1) * iterate) / beta_1;
    mean_square = moving_average(mean_square, ops::square(u.gradient), rounded_to_float(options_.beta_2));
    const Tensor root = ops::sqrt(mean_square / bias_correction(options_.beta_2, u.iteration));
    iterate = iterate - rate * u.gradient / (root + options_.epsilon);
    u.weight = moving_average(earlier_mean + (iterate - earlier_mean) / step, iterate, beta_1);
  }

 private:
  ScheduleFreeAdamWOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> schedule_free_adamw_optimizer() { return std::make_unique<ScheduleFreeAdamWImpl>(); }

Optimizer ScheduleFreeAdamW(const ScheduleFreeAdamWOptions& options) {
  return {ScheduleFreeAdamWImpl(options), common_options(options)};
}

}  // namespace tarn
