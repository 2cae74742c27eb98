#pragma once

// Layers that add noise in training, and pass their input on otherwise.

#include <tarn/layer.hpp>

namespace tarn {

struct DropoutOptions {
  double rate = 0.5;
  std::optional<Shape> noise_shape{};  ///< The mask's shape; `unknown` takes the input's size.
  std::optional<int64_t> seed{};
  std::string name{};
};
using Dropout = BuiltinLayer<"Dropout", DropoutOptions>;

}  // namespace tarn
