#include "framework/training/optimizers/adam_optimizer.hpp"

namespace tarn {

void AdamImpl::describe(Fields& fields) {
  describe_non_negative(fields, "epsilon", options_.epsilon);
  describe_fraction(fields, "beta_1", options_.beta_1);
  describe_fraction(fields, "beta_2", options_.beta_2);
  fields("amsgrad", options_.amsgrad);
}

std::vector<OptimizerImpl::Slot> AdamImpl::slots(const Shape& /*weight*/) const {
  std::vector<Slot> all{{"momentum"}, {"velocity"}};
  if (options_.amsgrad) all.push_back({.name = "velocity_hat", .group = 1});
  return all;
}

void AdamImpl::update(Update& u) const {
  Tensor& mean = u.slots[0];
  Tensor& mean_square = u.slots[1];
  mean = moving_average(mean, u.gradient, options_.beta_1);
  mean_square = moving_average(mean_square, ops::square(u.gradient), options_.beta_2);
  if (options_.amsgrad) u.slots[2] = ops::maximum(u.slots[2], mean_square);
  const Tensor root = ops::sqrt(options_.amsgrad ? u.slots[2] : mean_square);
  u.weight = u.weight - step_size(u.learning_rate, u.iteration) * mean / (root + options_.epsilon);
}

UpdateRule AdamImpl::kernel_rule() const {
  return {.kind = UpdateRule::Kind::adam,
          .momentum = options_.beta_1,
          .square_decay = options_.beta_2,
          .epsilon = options_.epsilon,
          .amsgrad = options_.amsgrad};
}

Tensor AdamImpl::step_size(const Tensor& learning_rate, const Tensor& iteration) const {
  return learning_rate * ops::sqrt(bias_correction(options_.beta_2, iteration)) /
         bias_correction(options_.beta_1, iteration);
}

std::unique_ptr<OptimizerImpl> adam_optimizer() { return std::make_unique<AdamImpl>(); }

Optimizer Adam(const AdamOptions& options) { return {AdamImpl(options), common_options(options)}; }

}  // namespace tarn
