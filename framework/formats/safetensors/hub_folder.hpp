#pragma once

#include <tarn/model.hpp>

namespace tarn {

/// The model of a folder with config.json and model.safetensors, as timm publishes them.
Model load_hub_folder(const std::string& folder, const LoadOptions& options);

}  // namespace tarn
