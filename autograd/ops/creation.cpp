#include <numeric>

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::ops {

Tensor full(const Shape& shape, double value, DType dtype, Device device) {
  return broadcast_to(Tensor::scalar(value, dtype, device), shape);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) { return full(shape, 0, dtype, device); }
Tensor ones(const Shape& shape, DType dtype, Device device) { return full(shape, 1, dtype, device); }
Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), x.dtype(), x.device()); }
Tensor ones_like(const Tensor& x) { return ones(x.shape(), x.dtype(), x.device()); }

Tensor arange(int64_t count, DType dtype, Device device) {
  // Shape inference allocates nothing, and it alone accepts an unknown count.
  if (count == unknown || dynamic_cast<ShapeInference*>(Interpreter::top()) != nullptr) {
    return zeros({count}, dtype, device);
  }
  const auto fill = [count](void* data) {
    std::iota(static_cast<int64_t*>(data), static_cast<int64_t*>(data) + count, int64_t{0});
  };
  return Tensor::generate({{count}, DType::int64}, fill, device).to(dtype);
}

Tensor one_hot(const Tensor& indices, int64_t num_classes, const OneHotOptions& options) {
  return in_context("one_hot", [&] {
    if (is_floating(indices.dtype())) fail("the indices are {}; expected an integer type", indices.dtype());
    if (num_classes < 0) fail("num_classes must not be negative, got {}", num_classes);
    const Tensor column = expand_dims(indices, options.axis);
    const Shape along_axis = Shape(std::vector<int64_t>(column.rank(), 1)).with(options.axis, num_classes);
    return equal(column, view_as(arange(num_classes, DType::int64, indices.device()), along_axis)).to(options.dtype);
  });
}

}  // namespace tarn::ops
