// Adadelta (Zeiler, 2012): the gradient is scaled by the size of recent steps over the size of recent gradients.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class AdadeltaImpl final : public OptimizerImpl {
 public:
  explicit AdadeltaImpl(AdadeltaOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Adadelta"; }

  void describe(Fields& fields) override {
    describe_fraction(fields, "rho", options_.rho);
    describe_non_negative(fields, "epsilon", options_.epsilon);
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override {
    return {{"accumulated_grad"}, {"accumulated_delta_var"}};
  }

  void update(Update& u) const override {
    const auto root = [&](const Tensor& mean_square) { return ops::sqrt(mean_square + options_.epsilon); };
    Tensor& squared_gradients = u.slots[0];
    Tensor& squared_deltas = u.slots[1];
    squared_gradients = moving_average(squared_gradients, ops::square(u.gradient), options_.rho);
    const Tensor delta = root(squared_deltas) * u.gradient / root(squared_gradients);
    squared_deltas = moving_average(squared_deltas, ops::square(delta), options_.rho);
    u.weight = u.weight - u.learning_rate * delta;
  }

 private:
  AdadeltaOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> adadelta_optimizer() { return std::make_unique<AdadeltaImpl>(); }

Optimizer Adadelta(const AdadeltaOptions& options) { return {AdadeltaImpl(options), common_options(options)}; }

}  // namespace tarn
