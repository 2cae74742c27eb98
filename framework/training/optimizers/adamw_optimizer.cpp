// AdamW (Loshchilov and Hutter, 2019). Every optimizer's weight decay is decoupled, so it is Adam with another default.

#include "framework/training/optimizers/adam_optimizer.hpp"

namespace tarn {
namespace {

class AdamWImpl final : public AdamImpl {
 public:
  explicit AdamWImpl(const AdamWOptions& options = {})
      : AdamImpl({.beta_1 = options.beta_1,
                  .beta_2 = options.beta_2,
                  .epsilon = options.epsilon,
                  .amsgrad = options.amsgrad}) {}

  std::string class_name() const override { return "AdamW"; }
  OptimizerOptions defaults() const override { return common_options(AdamWOptions()); }
};

}  // namespace

std::unique_ptr<OptimizerImpl> adamw_optimizer() { return std::make_unique<AdamWImpl>(); }

Optimizer AdamW(const AdamWOptions& options) { return {AdamWImpl(options), common_options(options)}; }

}  // namespace tarn
