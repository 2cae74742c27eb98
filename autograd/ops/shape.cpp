// Reshaping, transposing and broadcasting.

#include <algorithm>
#include <numeric>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "backends/core/layouts.hpp"

namespace tarn {
namespace {

class Reshape final : public ViewOp {
 public:
  explicit Reshape(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "reshape"; }
  Specs infer(const Specs& in) const override {
    if (!sizes_agree(in[0].shape.size(), shape_.size())) {
      fail("shape {} has {} elements, but {} has {}", in[0].shape, in[0].shape.size(), shape_, shape_.size());
    }
    return {{shape_, in[0].dtype}};
  }
  Tensors vjp(const Pullback& call) const override { return {view_as(call.upstream[0], call.inputs[0].shape())}; }
  Tensors batch(const Batch& call) const override { return {view_as(call.inputs[0], join({call.size}, shape_))}; }

 private:
  Shape shape_;
};

Shape permuted(const std::vector<int64_t>& values, const std::vector<int64_t>& axes) {
  Shape result;
  for (const int64_t axis : axes) result.push_back(values[axis]);
  return result;
}

class Transpose final : public BuiltinOp {
 public:
  explicit Transpose(std::vector<int64_t> axes) : axes_(std::move(axes)) {}

  std::string_view name() const override { return "transpose"; }
  ir::Kind kind() const override { return ir::Transpose{axes_}; }
  Specs infer(const Specs& in) const override { return {{permuted(in[0].shape.sizes(), axes_), in[0].dtype}}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const Shape& block = out[0].shape();
    const RowMajor input(in[0].shape());
    RowMajor source(block);
    for (size_t i = 0; i < axes_.size(); ++i) source->strides[i] = input->strides[axes_[i]];
    backend.copy(block, *source, *RowMajor(block), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    std::vector<int64_t> inverse(axes_.size());
    for (size_t i = 0; i < axes_.size(); ++i) inverse[axes_[i]] = static_cast<int64_t>(i);
    return {ops::transpose(call.upstream[0], inverse)};
  }
  Tensors batch(const Batch& call) const override {
    std::vector<int64_t> shifted{0};
    for (const int64_t axis : axes_) shifted.push_back(axis + 1);
    return {ops::transpose(call.inputs[0], shifted)};
  }

 private:
  std::vector<int64_t> axes_;
};

class BroadcastTo final : public BuiltinOp {
 public:
  explicit BroadcastTo(Shape shape) : shape_(std::move(shape)) {}

  std::string_view name() const override { return "broadcast_to"; }
  ir::Kind kind() const override { return ir::Broadcast{}; }
  Specs infer(const Specs& in) const override {
    if (!compatible(broadcast_shapes(in[0].shape, shape_), shape_)) {
      fail("shape {} does not broadcast to {}", in[0].shape, shape_);
    }
    return {{shape_, in[0].dtype}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const Shape& block = out[0].shape();
    backend.copy(block, *Broadcasting(in[0].shape(), block), *RowMajor(block), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override { return {sum_to(call.upstream[0], call.inputs[0].shape())}; }
  Tensors batch(const Batch& call) const override {
    Tensor x = call.inputs[0];
    while (x.rank() <= shape_.rank()) x = ops::expand_dims(x, 1);
    return {ops::broadcast_to(x, join({call.size}, shape_))};
  }

 private:
  Shape shape_;
};

std::vector<int64_t> axes_in_order(int rank) {
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Tensor view_as(const Tensor& x, const Shape& shape) { return shape == x.shape() ? x : apply_op<Reshape>({x}, shape); }

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  std::vector<int64_t> axes;
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (axis < -shape.rank() || shape[axis] != x.shape()[axis]) axes.push_back(axis);
  }
  return view_as(ops::sum(x, axes, true), shape);
}

namespace ops {

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (!x.shape().is_known() || shape.is_known()) return view_as(x, shape);
  if (std::count(shape.begin(), shape.end(), unknown) > 1) fail("reshape: only one size may be -1, got {}", shape);
  const int64_t axis = std::find(shape.begin(), shape.end(), unknown) - shape.begin();
  const int64_t others = shape.with(axis, 1).size();
  if (others == 0 || x.size() % others != 0) {
    fail("reshape: shape {} has {} elements, which do not divide into {}", x.shape(), x.size(), shape);
  }
  return view_as(x, shape.with(axis, x.size() / others));
}

Tensor expand_dims(const Tensor& x, int64_t axis) {
  const int place = in_context("expand_dims", [&] { return join(x.shape(), {1}).resolve_axis(axis); });
  return view_as(x, join(join(x.shape().slice(0, place), {1}), x.shape().from(place)));
}

Tensor squeeze(const Tensor& x, int64_t axis) {
  const int place = in_context("squeeze", [&] { return x.shape().resolve_axis(axis); });
  if (!sizes_agree(x.shape()[place], 1)) fail("squeeze: axis {} of shape {} does not have size 1", axis, x.shape());
  return view_as(x, join(x.shape().slice(0, place), x.shape().from(place + 1)));
}

Tensor transpose(const Tensor& x, const std::vector<int64_t>& axes) {
  const std::vector<int64_t> all = axes_in_order(x.rank());
  std::vector<int64_t> order = axes.empty() ? std::vector<int64_t>(all.rbegin(), all.rend()) : axes;
  for (int64_t& axis : order) axis += axis < 0 ? x.rank() : 0;
  if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end())) {
    fail("transpose: the axes must name each axis of shape {} once", x.shape());
  }
  // Moving only axes of size 1 leaves the memory as it is.
  std::vector<int64_t> long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return x.shape()[axis] == 1; });
  if (std::is_sorted(long_axes.begin(), long_axes.end())) return view_as(x, permuted(x.shape().sizes(), order));
  return apply_op<Transpose>({x}, order);
}

Tensor move_axis(const Tensor& x, int64_t from, int64_t to) {
  const int source = in_context("move_axis", [&] { return x.shape().resolve_axis(from); });
  const int target = in_context("move_axis", [&] { return x.shape().resolve_axis(to); });
  if (source == target) return x;
  std::vector<int64_t> order = axes_in_order(x.rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + target, source);
  return transpose(x, order);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return shape == x.shape() ? x : apply_op<BroadcastTo>({x}, shape);
}

}  // namespace ops
}  // namespace tarn
