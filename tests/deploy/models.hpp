#pragma once

#include <tarn/deploy.hpp>
#include <tarn/keras.hpp>
#include <tarn/pretrained.hpp>

#include "tests/layers/layer_cases.hpp"

namespace tarn::testing {

/// Fresh biases are 0 and fresh scales 1, which would hide a missing one.
inline Model with_uneven_weights(Model model) {
  int64_t seed = 0;
  for (const Variable& weight : model.weights()) {
    if (!is_floating(weight.dtype())) continue;
    weight.assign(weight + random::uniform(weight.shape(), {.maxval = 0.2, .seed = ++seed}));
  }
  return model;
}

inline Model model_of(const LayerCase& entry) {
  Symbols inputs;
  for (const Tensor& x : entry.inputs) inputs.push_back(Input(x.shape().from(1), {.dtype = x.dtype()}));
  return with_uneven_weights(Model(inputs, layer_from_config(entry.description).connect(inputs)));
}

inline Model small_classifier(int64_t size = 12) {
  return with_uneven_weights(Sequential{
      Input({size, size, 3}), Rescaling({.scale = 1.0 / 255}),
      Conv2D({.filters = 16, .kernel_size = 3, .padding = "same"}), BatchNormalization(), ReLU(),
      MaxPooling2D({.pool_size = 3, .strides = 2, .ceil_mode = true}),
      SeparableConv2D({.filters = 24, .kernel_size = 3, .activation = "silu"}),
      AdaptiveAveragePooling2D({.output_size = 3}), Flatten(), Dense({.units = 4, .activation = "softmax"})});
}

/// Reads token numbers, of which 0 is masked.
inline Model masked_reader() {
  return with_uneven_weights(Sequential{Input({6}), Embedding({.input_dim = 5, .output_dim = 4, .mask_zero = true}),
                                        Bidirectional(LSTM({.units = 5, .return_sequences = true})),
                                        GRU({.units = 3})});
}

inline Tensor masked_tokens() { return floats({1, 6}, {3, 1, 0, 4, 0, 0}); }

inline Tensor pixels_for(const Model& model, int64_t samples = 1) {
  return ops::floor(random::uniform(model.input_specs()[0].shape.with(0, samples), {.maxval = 256, .seed = 5}));
}

}  // namespace tarn::testing
