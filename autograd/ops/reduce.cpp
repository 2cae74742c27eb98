#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

bool picks_extreme(Reduction code) { return code == Reduction::max || code == Reduction::min; }

/// Over the adjacent axes from `first` up to `last`, which stay with size 1.
class Reduce final : public BuiltinOp {
 public:
  Reduce(Reduction code, bool gives_position, int first, int last)
      : code_(code), gives_position_(gives_position), first_(first), last_(last) {}

  std::string_view name() const override {
    if (code_ == Reduction::max) return gives_position_ ? "argmax" : "max";
    if (code_ == Reduction::min) return gives_position_ ? "argmin" : "min";
    return code_ == Reduction::sum ? "sum" : "prod";
  }
  ir::Kind kind() const override { return ir::Reduce{code_, gives_position_, first_, last_}; }
  Specs infer(const Specs& in) const override {
    Shape shape = in[0].shape;
    for (int axis = first_; axis < last_; ++axis) {
      if (shape[axis] == 0 && picks_extreme(code_)) fail("axis {} of shape {} is empty", axis, in[0].shape);
      shape[axis] = 1;
    }
    return {{shape, gives_position_ ? DType::int64 : in[0].dtype}};
  }
  bool runs_on_empty_input() const override { return code_ == Reduction::product; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const AxisSplit split = split_at(in[0].shape(), first_, last_);
    if (split.size == 0) {
      backend.fill(1, out[0]);
    } else if (gives_position_) {
      backend.arg_reduce(code_, split, in[0], out[0]);
    } else {
      backend.reduce(code_, split, in[0], out[0]);
    }
  }

  Tensors vjp(const Pullback& call) const override {
    const Tensor& x = call.inputs[0];
    const Tensor& g = call.upstream[0];
    if (code_ == Reduction::sum) return {ops::broadcast_to(g, x.shape())};
    if (code_ == Reduction::product) return {g * product_of_others(x)};
    // Ties share the gradient. A NaN is the extreme, though it equals nothing.
    const Tensor is_extreme = ops::logical_or(ops::equal(x, call.outputs[0]), ops::not_equal(x, x));
    return {ops::where(is_extreme, g / over_axes(Reduction::sum, is_extreme.to(x.dtype())), 0)};
  }
  Tensors batch(const Batch& call) const override {
    return {apply_op<Reduce>(call.inputs, code_, gives_position_, first_ + 1, last_ + 1)};
  }

 private:
  Tensor over_axes(Reduction other, const Tensor& x) const {
    return apply_op<Reduce>({x}, other, false, first_, last_);
  }

  /// For each element, the product of all the others, which is its derivative. It never divides by zero.
  Tensor product_of_others(const Tensor& x) const {
    const Tensor is_zero = ops::equal(x, 0).to(x.dtype());
    const Tensor nonzero = x + is_zero;
    const Tensor other_zeros = over_axes(Reduction::sum, is_zero) - is_zero;
    // With one other zero the product is 0, but its derivative is not, so that zero stays a factor.
    const Tensor zeros = x * is_zero;
    const Tensor factor = ops::where(ops::equal(other_zeros, 1), over_axes(Reduction::sum, zeros) - zeros, 0);
    return over_axes(Reduction::product, nonzero) / nonzero * ops::where(ops::equal(other_zeros, 0), 1, factor);
  }

  Reduction code_;
  bool gives_position_;
  int first_;
  int last_;
};

/// One Reduce for each run of adjacent axes: the axes {0, 2, 3} take two, over [0, 1) and over [2, 4).
Tensor reduce(Reduction code, Tensor x, const Axes& axes, bool keepdims) {
  const std::vector<bool> is_reduced = axes.mask(x.shape());
  if (!picks_extreme(code) && !is_floating(x.dtype())) x = x.to(DType::int64);
  Shape kept;
  for (int first = 0; first < x.rank();) {
    int last = first;
    while (last < x.rank() && is_reduced[last]) ++last;
    if (x.shape().slice(first, last).size() != 1) x = apply_op<Reduce>({x}, code, false, first, last);
    if (last < x.rank()) kept.push_back(x.shape()[last]);
    first = last + 1;
  }
  return keepdims ? x : view_as(x, kept);
}

Tensor arg_reduce(Reduction code, const Tensor& x, int64_t axis) {
  const int place = x.shape().resolve_axis(axis);
  return ops::squeeze(apply_op<Reduce>({x}, code, true, place, place + 1), place);
}

}  // namespace

std::vector<bool> Axes::mask(const Shape& shape) const {
  std::vector<bool> result(shape.rank(), is_all_);
  for (const int64_t axis : axes_) {
    if (result[shape.resolve_axis(axis)]) fail("axis {} of shape {} is listed twice", axis, shape);
    result[shape.resolve_axis(axis)] = true;
  }
  return result;
}

namespace ops {

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(Reduction::sum, x, axes, keepdims); }
Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(Reduction::product, x, axes, keepdims); }
Tensor max(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(Reduction::max, x, axes, keepdims); }
Tensor min(const Tensor& x, const Axes& axes, bool keepdims) { return reduce(Reduction::min, x, axes, keepdims); }
Tensor argmax(const Tensor& x, int64_t axis) { return arg_reduce(Reduction::max, x, axis); }
Tensor argmin(const Tensor& x, int64_t axis) { return arg_reduce(Reduction::min, x, axis); }

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  const std::vector<bool> is_reduced = axes.mask(x.shape());
  int64_t count = 1;
  for (int axis = 0; axis < x.rank(); ++axis) count *= is_reduced[axis] ? x.shape()[axis] : 1;
  return sum(as_float(x), axes, keepdims) / count;
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdims) {
  return mean(square(x - mean(x, axes, true)), axes, keepdims);
}

}  // namespace ops
}  // namespace tarn
