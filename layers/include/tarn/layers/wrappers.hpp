// Layers that are made of other layers, or of models.
#pragma once

#include <tarn/layer.hpp>

namespace tarn {

/// Applies a layer to each step of (batch, steps, ...). As in Keras, a BatchNormalization within it takes the
/// statistics of each step by itself.
///
///     TimeDistributed(Conv2D(8, 3))
Layer TimeDistributed(const Layer& layer, const NameOptions& options = {});

struct SpectralNormalizationOptions {
  int64_t power_iterations = 1;
  std::string name{};
};

/// In each training step, first divides the layer's kernel or embeddings by their largest singular value, which power
/// iteration estimates.
///
///     SpectralNormalization(Dense(1))
Layer SpectralNormalization(const Layer& layer, const SpectralNormalizationOptions& options = {});

/// Applies the layers one after another.
///
///     Pipeline({RandomFlip("horizontal"), RandomRotation(0.05)})
Layer Pipeline(const Layers& layers, const NameOptions& options = {});

}  // namespace tarn
