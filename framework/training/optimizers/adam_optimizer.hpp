#pragma once

// Adam (Kingma and Ba, 2015). As in Keras, the bias correction goes into the step size, so epsilon is added to the root
// of the uncorrected mean square.

#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {

class AdamImpl : public FusedOptimizer {
 public:
  explicit AdamImpl(AdamOptions options = {}) : options_(std::move(options)) {}

  std::string class_name() const override { return "Adam"; }
  void describe(Fields& fields) override;
  std::vector<Slot> slots(const Shape& weight) const override;
  void update(Update& u) const override;

  UpdateRule kernel_rule() const override;
  Tensor step_size(const Tensor& learning_rate, const Tensor& iteration) const override;

 private:
  AdamOptions options_;
};

}  // namespace tarn
