#pragma once

#include "framework/formats/model_files.hpp"

namespace tarn {

/// The model of an ONNX file.
Model import_onnx(const ModelSource& source, const LoadOptions& options);

}  // namespace tarn
