#include "autograd/ops/magnitudes.hpp"

#include <algorithm>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// n tensors -> (n, 2): the least and the greatest element of each.
class Extremes final : public BuiltinOp {
 public:
  std::string_view name() const override { return "extremes"; }
  ir::Kind kind() const override { return ir::Extremes{}; }
  Specs infer(const Specs& in) const override { return {{{std::ssize(in), 2}, float_type(in)}}; }

  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const Shape scalar;
    char* next = out[0].as<char>();
    for (const In& x : in) {
      for (const Reduction code : {Reduction::min, Reduction::max}) {
        backend.reduce(code, {1, x.size(), 1}, x, {next, x.dtype, &scalar});
        next += size_of(x.dtype);
      }
    }
  }
};

}  // namespace

Tensor largest_magnitudes(const Tensors& tensors) {
  DType dtype = DType::boolean;
  for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
  Tensors inputs;
  for (const Tensor& x : tensors) inputs.push_back(x.size() > 0 ? x.to(dtype) : ops::zeros({}, dtype, x.device()));
  return ops::max(ops::abs(apply_op<Extremes>(inputs)), 1);
}

}  // namespace tarn
