#pragma once

// Models to and from Keras's configs.

#include <tarn/model.hpp>

namespace tarn {

/// A layer or a nested model, as an entry of "layers".
Config describe_layer(const Layer& layer);
/// With the compile settings.
Config describe_model(const Model& model);

Model model_from_config(const Config& document, const LoadOptions& options);

/// What tarn lacks becomes a warning now and an error when it is used.
void compile_from_config(const Model& model, const Config& config);
Config describe_compile_settings(const Model& model);

}  // namespace tarn
