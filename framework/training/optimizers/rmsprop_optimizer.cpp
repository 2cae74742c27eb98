// RMSprop (Hinton, 2012). As in Keras, epsilon is inside the root.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class RMSpropImpl final : public FusedOptimizer {
 public:
  explicit RMSpropImpl(RMSpropOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "RMSprop"; }

  void describe(Fields& fields) override {
    describe_non_negative(fields, "epsilon", options_.epsilon);
    describe_fraction(fields, "rho", options_.rho);
    describe_fraction(fields, "momentum", options_.momentum);
    fields("centered", options_.centered);
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override {
    std::vector<Slot> all{{"velocity"}};
    if (options_.momentum > 0) all.push_back({.name = "momentum", .group = 1});
    if (options_.centered) all.push_back({.name = "average_gradient", .group = 2});
    return all;
  }

  void update(Update& u) const override {
    Tensor& mean_square = u.slots[0];
    mean_square = moving_average(mean_square, ops::square(u.gradient), options_.rho);
    Tensor spread = mean_square;
    if (options_.centered) {
      Tensor& mean = u.slots.back();
      mean = moving_average(mean, u.gradient, options_.rho);
      spread = spread - ops::square(mean);
    }
    Tensor descent = u.learning_rate * u.gradient / ops::sqrt(spread + options_.epsilon);
    if (options_.momentum > 0) {
      descent = options_.momentum * u.slots[1] + descent;
      u.slots[1] = descent;
    }
    u.weight = u.weight - descent;
  }

  UpdateRule kernel_rule() const override {
    return {.kind = UpdateRule::Kind::rmsprop,
            .momentum = options_.momentum,
            .square_decay = options_.rho,
            .epsilon = options_.epsilon,
            .centered = options_.centered};
  }

 private:
  RMSpropOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> rmsprop_optimizer() { return std::make_unique<RMSpropImpl>(); }

Optimizer RMSprop(const RMSpropOptions& options) { return {RMSpropImpl(options), common_options(options)}; }

}  // namespace tarn
