// Follow the regularized leader (McMahan et al., 2013): each weight minimizes a quadratic of all its gradients so far.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class FtrlImpl final : public OptimizerImpl {
 public:
  explicit FtrlImpl(FtrlOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Ftrl"; }

  void describe(Fields& fields) override {
    fields("learning_rate_power", options_.learning_rate_power);
    describe_non_negative(fields, "initial_accumulator_value", options_.initial_accumulator_value);
    describe_non_negative(fields, "l1_regularization_strength", options_.l1_regularization_strength);
    describe_non_negative(fields, "l2_regularization_strength", options_.l2_regularization_strength);
    describe_non_negative(fields, "l2_shrinkage_regularization_strength",
                          options_.l2_shrinkage_regularization_strength);
    fields("beta", options_.beta);
    if (!(options_.learning_rate_power <= 0))
      fail("learning_rate_power must not be above 0, got {}", options_.learning_rate_power);
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override {
    return {{"accumulator", options_.initial_accumulator_value}, {"linear"}};
  }

  void update(Update& u) const override {
    const FtrlOptions& o = options_;
    Tensor& squares = u.slots[0];
    Tensor& linear = u.slots[1];
    const Tensor earlier_scale = ops::power(squares, -o.learning_rate_power);
    squares = squares + ops::square(u.gradient);
    const Tensor scale = ops::power(squares, -o.learning_rate_power);
    const Tensor shrunk_gradient = u.gradient + 2 * o.l2_shrinkage_regularization_strength * u.weight;
    linear = linear + (shrunk_gradient - (scale - earlier_scale) / u.learning_rate * u.weight);
    const Tensor quadratic = (scale + o.beta) / u.learning_rate + 2 * o.l2_regularization_strength;
    u.weight = (ops::clip(linear, -o.l1_regularization_strength, o.l1_regularization_strength) - linear) / quadratic;
  }

 private:
  FtrlOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> ftrl_optimizer() { return std::make_unique<FtrlImpl>(); }

Optimizer Ftrl(const FtrlOptions& options) { return {FtrlImpl(options), common_options(options)}; }

}  // namespace tarn
