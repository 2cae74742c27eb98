#pragma once

#include <tarn/tensor.hpp>

namespace tarn {

/// The vector of max(abs(x)) for each of some float tensors, in the widest of their types: NaN for one that holds NaN,
/// and 0 for an empty one. It makes no copies, which matters when the tensors are a model's gradients.
Tensor largest_magnitudes(const Tensors& tensors);

}  // namespace tarn
