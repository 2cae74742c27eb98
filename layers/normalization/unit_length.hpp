#pragma once

#include <tarn/ops/elementwise.hpp>
#include <tarn/ops/reduce.hpp>

namespace tarn {

/// x over its L2 norm along the axes, or over `least_norm` if that is larger. The default is Keras's.
inline Tensor with_unit_length(const Tensor& x, const Axes& axes, double least_norm = 1e-7) {
  return x * ops::rsqrt(ops::maximum(ops::sum(ops::square(x), axes, true), least_norm * least_norm));
}

}  // namespace tarn
