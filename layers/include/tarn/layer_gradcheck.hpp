#pragma once

#include <tarn/gradcheck.hpp>
#include <tarn/layer.hpp>

namespace tarn {

/// Checks a layer or a model, for its inputs and trainable weights. Its weights, statistics and random state stay as
/// they are, and every evaluation draws the same random numbers.
GradcheckReport gradcheck(const Layer& layer, const Tensors& inputs, const GradcheckOptions& options = {});
GradcheckReport gradcheck(const Layer& layer, const Tensor& input, const GradcheckOptions& options = {});
/// On standard normal values of this shape, which includes the batch axis.
GradcheckReport gradcheck(const Layer& layer, const Shape& input_shape, const GradcheckOptions& options = {});

}  // namespace tarn
