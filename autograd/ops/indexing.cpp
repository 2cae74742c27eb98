// Gathering by index, and its transpose. Both ops work on (outer, size, inner).

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// Gathers without `scattered_size`, and with it scatters into that many entries.
class Indexed final : public BuiltinOp {
 public:
  explicit Indexed(std::optional<int64_t> scattered_size) : scattered_size_(scattered_size) {}

  std::string_view name() const override { return scattered_size_ ? "scatter_add" : "take"; }
  ir::Kind kind() const override { return scattered_size_ ? ir::Kind(ir::ScatterAdd{}) : ir::Kind(ir::Gather{}); }
  Specs infer(const Specs& in) const override {
    if (scattered_size_) return {{in[0].shape.with(1, *scattered_size_), float_type({in[0]})}};
    if (in[0].shape[1] == 0 && in[1].shape[1] > 0) fail("there is nothing to take from an axis of size 0");
    return {{in[0].shape.with(1, in[1].shape[1]), in[0].dtype}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    if (scattered_size_) {
      backend.scatter_add(in[0], in[1], out[0]);
    } else {
      backend.gather(in[0], in[1], out[0]);
    }
  }
  Tensors vjp(const Pullback& call) const override {
    const std::optional<int64_t> size = scattered_size_ ? std::nullopt : std::optional(call.inputs[0].shape()[1]);
    return {apply_op<Indexed>({call.upstream[0], call.inputs[1]}, size)};
  }
  /// The mapped axis joins `outer`.
  Tensors batch(const Batch& call) const override {
    const Shape slice = call.inputs[0].shape().from(call.mapped[0] ? 1 : 0);
    Tensor indices = call.inputs[1];
    const Shape index_tail = indices.shape().from(indices.rank() - 2);
    if (!scattered_size_ && !call.mapped[0] && slice[0] == 1) {
      // One table serves every slice, and is not copied.
      const Tensor all = view_as(indices, {1, multiply_sizes(call.size, index_tail[0]), index_tail[1]});
      return {view_as(tarn::apply(call.op, {call.inputs[0], all})[0], {call.size, 1, index_tail[0], slice[2]})};
    }
    const int64_t outer = multiply_sizes(call.size, slice[0]);
    if (call.mapped[1] || indices.shape()[0] != 1) {
      indices = view_as(ops::broadcast_to(indices, join({call.size, slice[0]}, index_tail)), join({outer}, index_tail));
    }
    const Tensor result = tarn::apply(call.op, {view_as(call.stacked(0), slice.with(0, outer)), indices})[0];
    return {view_as(result, join({call.size, slice[0]}, result.shape().from(1)))};
  }

 private:
  std::optional<int64_t> scattered_size_;
};

Tensor integer_indices(const Tensor& indices) {
  if (is_floating(indices.dtype())) fail("the indices are {}; expected an integer type", indices.dtype());
  return indices.to(DType::int64);
}

/// The indices as (outer or 1, count, inner or 1), for a tensor that has `shape` but for `axis`.
Tensor indices_along(const Tensor& indices, const Shape& shape, int axis) {
  const Shape& given = indices.shape();
  if (given.rank() != shape.rank()) fail("the indices have shape {}; expected the rank of {}", given, shape);
  // The axes on each side of `axis` flatten to one, so they stay unbroadcast only if all of them have size 1.
  const auto side = [&](int first, int last) {
    return (given.slice(first, last).size() == 1 ? given : shape).slice(first, last);
  };
  const Shape full = join(join(side(0, axis), {given[axis]}), side(axis + 1, shape.rank()));
  return view_around(ops::broadcast_to(integer_indices(indices), full), axis);
}

}  // namespace

namespace ops {

Tensor take(const Tensor& x, const Tensor& indices, int64_t axis) {
  const int place = in_context("take", [&] { return x.shape().resolve_axis(axis); });
  const Tensor list = in_context("take", [&] { return view_as(integer_indices(indices), {1, indices.size(), 1}); });
  return view_as(apply_op<Indexed>({view_around(x, place), list}, std::nullopt),
                 join(join(x.shape().slice(0, place), indices.shape()), x.shape().from(place + 1)));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  return in_context("take_along_axis", [&] {
    const int place = x.shape().resolve_axis(axis);
    const Tensor taken =
        apply_op<Indexed>({view_around(x, place), indices_along(indices, x.shape(), place)}, std::nullopt);
    return view_as(taken, x.shape().with(place, taken.shape()[1]));
  });
}

Tensor scatter_add(const Tensor& values, const Tensor& indices, int64_t axis, int64_t size) {
  const Tensors inputs = in_context("scatter_add", [&] {
    const int place = values.shape().resolve_axis(axis);
    const Tensor list = indices_along(indices, values.shape(), place);
    if (!sizes_agree(list.shape()[1], values.shape()[place]) || (size == 0 && values.size() > 0)) {
      fail("indices of shape {} do not place values of shape {} in {} entries", indices.shape(), values.shape(), size);
    }
    return Tensors{view_around(values, place), list};
  });
  return view_as(apply_op<Indexed>(inputs, size), values.shape().with(axis, size));
}

}  // namespace ops
}  // namespace tarn
