#pragma once

// Ops that make tensors, or move their elements without arithmetic. A negative axis counts from the end.

#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

#include <optional>

namespace tarn {

/// Python's start:stop:step. Negative positions count from the end, and positions past the ends are clamped.
struct Slice {
  std::optional<int64_t> start{};
  std::optional<int64_t> stop{};
  int64_t step = 1;
};

namespace ops {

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
Tensor expand_dims(const Tensor& x, int64_t axis);
Tensor squeeze(const Tensor& x, int64_t axis);
/// Axis i of the result is axis `axes[i]` of x. With no axes, their order is reversed.
Tensor transpose(const Tensor& x, const std::vector<int64_t>& axes = {});
Tensor move_axis(const Tensor& x, int64_t from, int64_t to);
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// One Slice per leading axis; the other axes stay whole.
Tensor slice(const Tensor& x, const std::vector<Slice>& slices);
Tensor slice_axis(const Tensor& x, int64_t axis, const Slice& range);
Tensor flip(const Tensor& x, int64_t axis);
/// One pair of margins per axis.
Tensor pad(const Tensor& x, const std::vector<Margins>& margins, double value = 0);
Tensor concatenate(const Tensors& tensors, int64_t axis = 0);
Tensor stack(const Tensors& tensors, int64_t axis = 0);

/// Replaces `axis` by the axes of `indices`. Here and below, an index outside 0 to size - 1 is an error.
Tensor take(const Tensor& x, const Tensor& indices, int64_t axis = 0);
/// y[..., j, ...] = x[..., indices[..., j, ...], ...]. On the other axes, `indices` broadcasts to x.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);
/// The transpose of `take_along_axis`, into zeros with `size` entries along `axis`. Repeated indices add up.
Tensor scatter_add(const Tensor& values, const Tensor& indices, int64_t axis, int64_t size);

}  // namespace ops
}  // namespace tarn
