// tarn's own model in a safetensors file. docs/deploy.md describes the format.
#pragma once

#include <tarn/pretrained.hpp>

namespace tarn {

/// Whether tarn wrote it.
bool is_lean_model(const Safetensors& contents);

Safetensors lean_contents(const Model& model, const SaveOptions& options);
Model load_lean_model(const Safetensors& contents, const LoadOptions& options);
/// In order, unless the file has the names that the user gave in another order. Gives those that it skipped.
std::vector<std::string> load_lean_weights(const Model& model, const Safetensors& contents,
                                           const LoadWeightsOptions& options);

}  // namespace tarn
