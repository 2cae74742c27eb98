// Lamb (You et al., 2020): Adam's direction, with a length in proportion to the weight's own.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class LambImpl final : public OptimizerImpl {
 public:
  explicit LambImpl(MomentOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Lamb"; }
  void describe(Fields& fields) override { describe_moments(fields, options_); }
  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"momentum"}, {"velocity"}}; }

  void update(Update& u) const override {
    Tensor& mean = u.slots[0];
    Tensor& mean_square = u.slots[1];
    mean = moving_average(mean, u.gradient, options_.beta_1);
    mean_square = moving_average(mean_square, ops::square(u.gradient), options_.beta_2);
    const Tensor root = ops::sqrt(mean_square / bias_correction(options_.beta_2, u.iteration));
    const Tensor direction = mean / bias_correction(options_.beta_1, u.iteration) / (root + options_.epsilon);
    const Tensor weight_norm = ops::sqrt(ops::sum(ops::square(u.weight)));
    const Tensor direction_norm = ops::sqrt(ops::sum(ops::square(direction)));
    const Tensor has_ratio = ops::greater(weight_norm, 0) && ops::greater(direction_norm, 0);
    const Tensor trust = ops::where(has_ratio, weight_norm, 1) / ops::where(has_ratio, direction_norm, 1);
    u.weight = u.weight - trust * u.learning_rate * direction;
  }

 private:
  MomentOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> lamb_optimizer() { return std::make_unique<LambImpl>(); }

Optimizer Lamb(const MomentOptions& options) { return {LambImpl(options), common_options(options)}; }

}  // namespace tarn
