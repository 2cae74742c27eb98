#pragma once

// Models to and from Keras's configs.

#include <tarn/model.hpp>

namespace tarn {

/// Marks a node whose `training` keyword fixes the mode of that call. Keras 3 itself saves the keyword, but ignores it.
inline constexpr const char* fixed_mode_key = "tarn_fixed_training";

/// A layer or a nested model, as an entry of "layers".
Config describe_layer(const Layer& layer);

/// `keras_version` is what the file around the config says, if anything.
Model model_from_config(const Config& saved, const LoadOptions& options, const std::string& keras_version = {});

/// What tarn lacks becomes a warning now and an error when it is used.
void compile_from_config(const Model& model, const Config& config);
Config describe_compile_settings(const Model& model);

/// A layer or a model, by itself, for `LoadOptions::replacements`.
Layer replacement_from_config(const Config& description);

}  // namespace tarn
