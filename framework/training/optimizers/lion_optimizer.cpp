// Lion (Chen et al., 2023): every element moves by the learning rate, in the direction of its momentum.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class LionImpl final : public OptimizerImpl {
 public:
  explicit LionImpl(LionOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Lion"; }

  void describe(Fields& fields) override {
    describe_fraction(fields, "beta_1", options_.beta_1);
    describe_fraction(fields, "beta_2", options_.beta_2);
    if (options_.beta_1 == 0) fail("beta_1 must be above 0, as in Keras");
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"momentum"}}; }

  void update(Update& u) const override {
    Tensor& momentum = u.slots[0];
    u.weight = u.weight - u.learning_rate * ops::sign(moving_average(momentum, u.gradient, options_.beta_1));
    momentum = moving_average(momentum, u.gradient, options_.beta_2);
  }

 private:
  LionOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> lion_optimizer() { return std::make_unique<LionImpl>(); }

Optimizer Lion(const LionOptions& options) { return {LionImpl(options), common_options(options)}; }

}  // namespace tarn
