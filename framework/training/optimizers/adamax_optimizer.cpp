// Adamax (Kingma and Ba, 2015): Adam, with the largest recent gradient in the place of the root mean square.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class AdamaxImpl final : public OptimizerImpl {
 public:
  explicit AdamaxImpl(MomentOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Adamax"; }
  void describe(Fields& fields) override { describe_moments(fields, options_); }
  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"momentum"}, {"norm"}}; }

  void update(Update& u) const override {
    Tensor& mean = u.slots[0];
    Tensor& largest = u.slots[1];
    mean = moving_average(mean, u.gradient, options_.beta_1);
    largest = ops::maximum(options_.beta_2 * largest, ops::abs(u.gradient));
    u.weight = u.weight -
               u.learning_rate / bias_correction(options_.beta_1, u.iteration) * mean / (largest + options_.epsilon);
  }

 private:
  MomentOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> adamax_optimizer() { return std::make_unique<AdamaxImpl>(); }

Optimizer Adamax(const MomentOptions& options) { return {AdamaxImpl(options), common_options(options)}; }

}  // namespace tarn
