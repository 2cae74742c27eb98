#include "autograd/ops/update.hpp"

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// (state..., gradients..., rates) -> state. A captured step may add the bool that guards it.
class OptimizerStep final : public BuiltinOp {
 public:
  explicit OptimizerStep(const ir::OptimizerStep& step) : step_(step) {}

  std::string_view name() const override { return "optimizer_step"; }

  ir::Kind kind() const override { return step_; }
  Specs infer(const Specs& in) const override {
    float_type(in);
    const size_t state = in.size() - step_.weight_count - 1;
    for (size_t i = 0; i < step_.weight_count; ++i) {
      expect_shape("a gradient", in[state + i].shape, in[i * (state / step_.weight_count)].shape);
    }
    return {in.begin(), in.begin() + static_cast<std::ptrdiff_t>(state)};
  }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const std::span<const In> rest = in.subspan(out.size() + step_.weight_count);
    backend.optimizer_step(step_.rule, rest[0], optional_operand(rest, 1), in.subspan(out.size(), step_.weight_count),
                           in.first(out.size()), out);
  }
  Tensors batch(const Batch& /*call*/) const override {
    fail(
        "vmap: an optimizer is given mapped gradients, but a variable has room for only one slice; "
        "return the gradients from the mapped function and combine them first");
  }

 private:
  ir::OptimizerStep step_;
};

}  // namespace

void update_variables(const UpdateRule& rule, const Variables& state, Tensors gradients, const Tensor& rates) {
  const ir::OptimizerStep update{rule, gradients.size()};
  gradients.push_back(rates.to(state.front().device()));
  for (Tensor& operand : gradients) operand = operand.to(state.front().dtype());
  apply_in_place(std::make_shared<OptimizerStep>(update), state, gradients);
}

}  // namespace tarn
