// Nadam (Dozat, 2016): Adam, which looks one step ahead along its momentum.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class NadamImpl final : public OptimizerImpl {
 public:
  explicit NadamImpl(MomentOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Nadam"; }
  void describe(Fields& fields) override { describe_moments(fields, options_); }
  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"momentum"}, {"velocity"}}; }
  std::vector<Slot> shared_slots() const override { return {{"momentum_product", 1}}; }

  void update_shared(Tensors& shared, const Tensor& iteration) const override {
    shared[0] = shared[0] * momentum_at(iteration + 1);
  }

  void update(Update& u) const override {
    Tensor& mean = u.slots[0];
    Tensor& mean_square = u.slots[1];
    mean = moving_average(mean, u.gradient, options_.beta_1);
    mean_square = moving_average(mean_square, ops::square(u.gradient), rounded_to_float(options_.beta_2));
    const Tensor& product = u.shared[0];
    const Tensor now = momentum_at(u.iteration + 1);
    const Tensor next = momentum_at(u.iteration + 2);
    const Tensor ahead = next / (1 - product * next) * mean + (1 - now) / (1 - product) * u.gradient;
    const Tensor root = ops::sqrt(mean_square / bias_correction(options_.beta_2, u.iteration));
    u.weight = u.weight - u.learning_rate * ahead / (root + options_.epsilon);
  }

 private:
  Tensor momentum_at(const Tensor& step) const {
    constexpr double warmup_decay = 0.96;
    return options_.beta_1 * (1 - 0.5 * ops::power(warmup_decay, step));
  }

  MomentOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> nadam_optimizer() { return std::make_unique<NadamImpl>(); }

Optimizer Nadam(const MomentOptions& options) { return {NadamImpl(options), common_options(options)}; }

}  // namespace tarn
