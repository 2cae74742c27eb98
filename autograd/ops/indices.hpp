#pragma once

#include <tarn/ops/elementwise.hpp>

#include <limits>

namespace tarn {

/// Indices that may be stored as floats, as `dtype`. A plain cast would make NaN the valid index 0, so it becomes the
/// type's lowest value instead, which every lookup refuses.
inline Tensor as_indices(const Tensor& x, DType dtype = DType::int64) {
  if (!is_floating(x.dtype())) return x.to(dtype);
  return ops::where(ops::equal(x, x), x, -std::numeric_limits<double>::infinity()).to(dtype);
}

}  // namespace tarn
