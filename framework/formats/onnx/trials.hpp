// Records a model at the sizes from which the exporter learns how its shapes vary.
#pragma once

#include <tarn/model.hpp>

#include "autograd/capture/recording.hpp"

namespace tarn::onnx {

/// At batches of 2 and 3, and if other sizes are free, at a batch of 2 and several more of those. The fused ops that
/// ONNX lacks are expanded, and all trials have the same ops.
std::vector<capture::Recording> record_trials(const Model& model);

}  // namespace tarn::onnx
