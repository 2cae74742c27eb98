// Adagrad (Duchi et al., 2011). As in Keras, epsilon is inside the root.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

class AdagradImpl final : public FusedOptimizer {
 public:
  explicit AdagradImpl(AdagradOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Adagrad"; }

  void describe(Fields& fields) override {
    describe_non_negative(fields, "epsilon", options_.epsilon);
    describe_non_negative(fields, "initial_accumulator_value", options_.initial_accumulator_value);
  }

  std::vector<Slot> slots(const Shape& /*weight*/) const override {
    return {{.name = "accumulator", .initial_value = options_.initial_accumulator_value}};
  }

  void update(Update& u) const override {
    Tensor& accumulator = u.slots[0];
    accumulator = accumulator + ops::square(u.gradient);
    u.weight = u.weight - u.learning_rate * u.gradient / ops::sqrt(accumulator + options_.epsilon);
  }

  UpdateRule kernel_rule() const override { return {.kind = UpdateRule::Kind::adagrad, .epsilon = options_.epsilon}; }

 private:
  AdagradOptions options_;
};

}  // namespace

std::unique_ptr<OptimizerImpl> adagrad_optimizer() { return std::make_unique<AdagradImpl>(); }

Optimizer Adagrad(const AdagradOptions& options) { return {AdagradImpl(options), common_options(options)}; }

}  // namespace tarn
