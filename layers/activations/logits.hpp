#pragma once

// A softmax or sigmoid activation remembers its argument. A cross-entropy of its result then works from that, which
// neither loses small probabilities nor stops their gradient.

#include <tarn/tensor.hpp>

namespace tarn {

enum class Squashing { softmax, sigmoid };

/// The softmax is along the last axis.
Tensor squash(Squashing kind, const Tensor& logits);
/// No tensor unless `probabilities` came from `squash`, or if a tape wants gradients with respect to it.
Tensor logits_behind(Squashing kind, const Tensor& probabilities);

}  // namespace tarn
