#pragma once

#include <tarn/ops.hpp>

#include "layers/activations/logits.hpp"

namespace tarn {

/// The values sum to 1 over all of `axes` together.
inline Tensor joint_softmax(const Tensor& x, const Axes& axes) {
  const Tensor powers = ops::exp(x - stop_gradient(ops::max(x, axes, true)));
  return powers / ops::sum(powers, axes, true);
}

/// Over the last axis alone, the result remembers its logits for a cross-entropy.
inline Tensor softmax_over(const Tensor& x, const std::vector<int64_t>& axes) {
  if (axes.size() != 1) return joint_softmax(x, axes);
  return x.shape().resolve_axis(axes[0]) == x.rank() - 1 ? activate_logits(LogitActivation::softmax, x)
                                                         : ops::softmax(x, axes[0]);
}

}  // namespace tarn
