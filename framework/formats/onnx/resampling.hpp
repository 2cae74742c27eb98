// Resampling along one axis, as ONNX's Resize where that is the same, since every runtime reads it.
#pragma once

#include "framework/formats/onnx/ops.hpp"

namespace tarn::onnx {

/// Whether `translate_resample` takes an op with these tables, which may be undefined. Any other stays as gathers.
bool has_resize_form(const ir::Resample& kind, const Tensor& sources, const Tensor& weights, int64_t inputs);
Value translate_resample(const Call& call);

}  // namespace tarn::onnx
