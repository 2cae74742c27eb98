#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// The model of an ONNX file.
Model import_onnx(const std::string& path, const LoadOptions& options);

}  // namespace tarn
