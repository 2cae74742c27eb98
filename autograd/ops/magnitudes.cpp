#include "autograd/ops/magnitudes.hpp"

#include <algorithm>

#include "autograd/ops/common.hpp"
#include "autograd/ops/fused_op.hpp"

namespace tarn {
namespace {

class LargestMagnitudes final : public FusedOp {
 public:
  std::string_view name() const override { return "largest_magnitudes"; }
  ir::Kind kind() const override { return ir::LargestMagnitudes{}; }
  Specs infer(const Specs& in) const override { return {{{std::ssize(in)}, float_type(in)}}; }

  /// The least and the greatest element, since abs would copy each tensor.
  Tensors unfused(const Tensors& in) const override {
    Tensors extremes;
    for (const Tensor& x : in) extremes.insert(extremes.end(), {ops::min(x), ops::max(x)});
    return {ops::max(ops::abs(ops::reshape(ops::stack(extremes), {-1, 2})), 1)};
  }
};

}  // namespace

Tensor largest_magnitudes(const Tensors& tensors) {
  DType dtype = DType::boolean;
  for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
  Tensors inputs;
  for (const Tensor& x : tensors) inputs.push_back(x.size() > 0 ? x.to(dtype) : ops::zeros({}, dtype, x.device()));
  return apply_fused(std::make_shared<LargestMagnitudes>(), inputs)[0];
}

}  // namespace tarn
