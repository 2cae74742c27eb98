#pragma once

// Ops that make tensors, or move their elements without arithmetic. A negative axis counts from the end.

#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

#include <optional>

namespace tarn {

namespace ops {

/// Tensors whose elements are all the same. The `_like` forms take the shape, type and device of x.
Tensor full(const Shape& shape, double value, DType dtype = DType::float32, Device device = {});
Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor ones(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// 0, 1, ..., count - 1.
Tensor arange(int64_t count, DType dtype = DType::int64, Device device = {});

struct OneHotOptions {
  int64_t axis = -1;
  DType dtype = DType::float32;
};
/// Adds an axis of `num_classes`. An index outside 0 to `num_classes` - 1 gives zeros.
Tensor one_hot(const Tensor& indices, int64_t num_classes, const OneHotOptions& options = {});

/// One size may be -1, and is worked out from the others.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Inserts an axis of size 1, which is axis `axis` of the result.
Tensor expand_dims(const Tensor& x, int64_t axis);
/// Removes an axis of size 1.
Tensor squeeze(const Tensor& x, int64_t axis);
/// Axis i of the result is axis `axes[i]` of x. With no axes, their order is reversed.
Tensor transpose(const Tensor& x, const std::vector<int64_t>& axes = {});
/// Axis `from` becomes axis `to`, and the others keep their order.
Tensor move_axis(const Tensor& x, int64_t from, int64_t to);
/// Repeats x along new leading axes and along its axes of size 1.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// Repeats each entry along `axis`: [1, 2] twice is [1, 1, 2, 2]. `repeats` is one count, or a count for each entry.
/// Without an axis, x is flattened first.
Tensor repeat(const Tensor& x, const Sizes& repeats, std::optional<int64_t> axis = {});
/// Repeats all of x: [1, 2] twice is [1, 2, 1, 2]. The counts belong to the last axes, and x gains leading axes if
/// there are more counts than axes.
Tensor tile(const Tensor& x, const Sizes& repeats);

/// `x[...]`, for indices that are put together at run time.
Tensor get_item(const Tensor& x, const std::vector<TensorIndex>& indices);
/// One Slice per leading axis; the other axes stay whole.
Tensor slice(const Tensor& x, const std::vector<Slice>& slices);
/// A Slice along one axis.
Tensor slice_axis(const Tensor& x, int64_t axis, const Slice& range);
/// Reverses the order along an axis.
Tensor flip(const Tensor& x, int64_t axis);
/// Adds elements of `value` before and after x, with one pair of counts for each axis.
Tensor pad(const Tensor& x, const std::vector<Margins>& margins, double value = 0);
/// Joins tensors along an axis; their other axes must agree.
Tensor concatenate(const Tensors& tensors, int64_t axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const Tensors& tensors, int64_t axis = 0);
/// `split(x, 3)` gives three parts of equal size, and `split(x, {2, 5})` the parts [:2], [2:5] and [5:] along `axis`.
Tensors split(const Tensor& x, const Sizes& indices_or_sections, int64_t axis = 0);

/// Replaces `axis` by the axes of `indices`. Here and below, an index outside 0 to size - 1 is an error.
Tensor take(const Tensor& x, const Tensor& indices, int64_t axis = 0);
/// y[..., j, ...] = x[..., indices[..., j, ...], ...]. On the other axes, `indices` broadcasts to x.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);
/// The transpose of `take_along_axis`, into zeros with `size` entries along `axis`. Repeated indices add up.
Tensor scatter_add(const Tensor& values, const Tensor& indices, int64_t axis, int64_t size);

}  // namespace ops
}  // namespace tarn
