// A mask says which positions of a padded batch hold data. As in Keras it goes with a tensor from layer to layer, and
// on to the loss and the metrics. Masking and an Embedding with `mask_zero` make one. Ops neither read nor pass it on.
#pragma once

#include <tarn/tensor.hpp>

namespace tarn {

/// The same values, with `mask` as their mask: usually bools in the shape of x without its last axis. No tensor removes
/// it.
Tensor with_mask(const Tensor& x, const Tensor& mask);
/// Bools, or no tensor.
Tensor mask_of(const Tensor& x);

}  // namespace tarn
