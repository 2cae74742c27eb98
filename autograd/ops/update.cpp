#include "autograd/ops/update.hpp"

#include "autograd/dispatch.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// (state..., gradient, rates) -> state.
class OptimizerStep final : public Op {
 public:
  explicit OptimizerStep(const UpdateRule& rule) : rule_(rule) {}

  std::string_view name() const override { return "optimizer_step"; }
  Specs infer(const Specs& in) const override {
    float_type(in);
    expect_shape("the gradient", in[in.size() - 2].shape, in[0].shape);
    return {in.begin(), in.end() - 2};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.optimizer_step(rule_, in.back(), in[out.size()], in.first(out.size()), out);
  }
  Tensors batch(const Batch& /*call*/) const override {
    fail(
        "vmap: an optimizer is given mapped gradients, but a variable has room for only one slice; "
        "return the gradients from the mapped function and combine them first");
  }

 private:
  UpdateRule rule_;
};

}  // namespace

void update_variables(const UpdateRule& rule, const Variables& state, const Tensor& gradient, const Tensor& rates) {
  const DType dtype = state.front().dtype();
  apply_in_place(std::make_shared<OptimizerStep>(rule), state, {gradient.to(dtype), rates.to(dtype)});
}

}  // namespace tarn
