#include "autograd/numerics/scan.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/magnitudes.hpp"
#include "backends/support/fail.hpp"

namespace tarn::numerics {
namespace {

Tensor with_all_slices(Tensor tensor) {
  while (TensorData::of(tensor).stacked.defined()) tensor = Tensor(TensorData::of(tensor).stacked);
  return tensor;
}

/// The index along each axis of the element at `offset`.
Shape unravel_offset(int64_t offset, const Shape& shape) {
  Shape index;
  for (const int64_t stride : shape.strides()) {
    index.push_back(offset / stride);
    offset %= stride;
  }
  return index;
}

std::string name_of_non_finite(double value) {
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "inf" : "-inf";
}

}  // namespace

void NonFiniteKinds::add(const NonFiniteKinds& other) {
  nan = nan || other.nan;
  plus_infinity = plus_infinity || other.plus_infinity;
  minus_infinity = minus_infinity || other.minus_infinity;
}

bool NonFiniteKinds::includes(const NonFiniteKinds& other) const {
  return (nan || !other.nan) && (plus_infinity || !other.plus_infinity) && (minus_infinity || !other.minus_infinity);
}

std::shared_ptr<Buffer> memory_of(const Tensor& tensor) { return TensorData::of(with_all_slices(tensor)).buffer; }

std::optional<NonFiniteElements> scan(const Tensor& tensor) {
  if (!tensor.defined() || !is_floating(tensor.dtype()) || !memory_of(tensor)) return std::nullopt;
  const Interpreter::Suspended suspended;
  const Tensor whole = with_all_slices(tensor);
  // The usual case is settled on the tensor's device, without a copy.
  if (std::isfinite(largest_magnitudes({whole}).item<double>())) return std::nullopt;

  const std::vector<double> values = whole.to_vector<double>();
  NonFiniteElements found;
  int64_t count = 0;
  for (const double value : values) {
    if (std::isfinite(value)) continue;
    found.kinds.add({.nan = std::isnan(value), .plus_infinity = value > 0, .minus_infinity = value < 0});
    ++count;
  }
  // NaN is shown before an infinity, which may be a mask's.
  const auto shown = std::ranges::find_if(
      values, [&](double value) { return found.kinds.nan ? std::isnan(value) : std::isinf(value); });
  found.description = name_of_non_finite(*shown);
  if (values.size() > 1) {
    found.description +=
        fmt::format(" at {} of shape {}, with {} of {} elements not finite",
                    unravel_offset(shown - values.begin(), whole.shape()), whole.shape(), count, values.size());
  }
  return found;
}

}  // namespace tarn::numerics
