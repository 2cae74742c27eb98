// The step of `tarn gradient`, which `tarn bench` times too.
#pragma once

#include <tarn/model.hpp>
#include <tarn/op.hpp>

namespace tarn::cli {

/// The outputs that have gradients, for these inputs.
Specs float_outputs(const Model& model, const Tensors& x);
/// The gradient for each input, from one upstream per float output, or else of each sample's top class.
Tensors input_gradients(const Model& model, const Tensors& x, const Tensors& upstream);

}  // namespace tarn::cli
