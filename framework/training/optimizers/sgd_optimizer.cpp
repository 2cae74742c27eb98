// Stochastic gradient descent. As in Keras, the learning rate is inside the velocity.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class SGDImpl final : public FusedOptimizer {
 public:
  explicit SGDImpl(SGDOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "SGD"; }
  OptimizerOptions defaults() const override { return common_options(SGDOptions()); }

  void describe(Fields& fields) override {
    describe_fraction(fields, "momentum", options_.momentum);
    fields("nesterov", options_.nesterov);
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override {
    if (options_.momentum == 0) return {};
    return {{"momentum"}};
  }

  void update(Update& u) const override {
    const Tensor descent = u.learning_rate * u.gradient;
    if (options_.momentum == 0) {
      u.weight = u.weight - descent;
      return;
    }
    Tensor& velocity = u.slots[0];
    velocity = options_.momentum * velocity - descent;
    u.weight = u.weight + (options_.nesterov ? options_.momentum * velocity - descent : velocity);
  }

  UpdateRule kernel_rule() const override {
    return {.kind = UpdateRule::Kind::sgd, .momentum = options_.momentum, .nesterov = options_.nesterov};
  }
  Tensor largest_result(const Tensor& step, const Tensor& gradient) const override { return step * gradient; }

 private:
  SGDOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> sgd_optimizer() { return std::make_unique<SGDImpl>(); }

Optimizer SGD(const SGDOptions& options) { return {SGDImpl(options), common_options(options)}; }

}  // namespace tarn
