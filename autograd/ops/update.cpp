#include "autograd/ops/update.hpp"

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/common.hpp"
#include "autograd/ops/forms.hpp"

namespace tarn {
namespace {

/// (state..., gradients..., rates) -> state. A captured step may add the bool that guards it.
class OptimizerStep final : public Op, public form::Update {
 public:
  explicit OptimizerStep(const Update& update) : Update(update) {}

  std::string_view name() const override { return "optimizer_step"; }

  Specs infer(const Specs& in) const override {
    float_type(in);
    const size_t state = in.size() - weights - 1;
    for (size_t i = 0; i < weights; ++i)
      expect_shape("a gradient", in[state + i].shape, in[i * (state / weights)].shape);
    return {in.begin(), in.begin() + static_cast<std::ptrdiff_t>(state)};
  }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const std::span<const In> rest = in.subspan(out.size() + weights);
    backend.optimizer_step(rule, rest[0], rest.size() > 1 ? rest[1] : In(), in.subspan(out.size(), weights),
                           in.first(out.size()), out);
  }
  Tensors batch(const Batch& /*call*/) const override {
    fail(
        "vmap: an optimizer is given mapped gradients, but a variable has room for only one slice; "
        "return the gradients from the mapped function and combine them first");
  }
};

}  // namespace

void update_variables(const UpdateRule& rule, const Variables& state, Tensors gradients, const Tensor& rates) {
  const form::Update update{rule, gradients.size()};
  gradients.push_back(rates.to(state.front().device()));
  for (Tensor& operand : gradients) operand = operand.to(state.front().dtype());
  apply_in_place(std::make_shared<OptimizerStep>(update), state, gradients);
}

}  // namespace tarn
