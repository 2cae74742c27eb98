#pragma once

// A softmax or sigmoid activation remembers its argument. A cross-entropy of its result then works from that, which
// neither loses small probabilities nor stops their gradient.

#include <tarn/tensor.hpp>

namespace tarn {

enum class LogitActivation { softmax, sigmoid };

/// The softmax is along the last axis.
Tensor activate_logits(LogitActivation kind, const Tensor& logits);
/// No tensor unless `probabilities` came from `activate_logits`, or if a tape wants gradients with respect to it.
Tensor logits_behind(LogitActivation kind, const Tensor& probabilities);

}  // namespace tarn
