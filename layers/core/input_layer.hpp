#pragma once

#include <tarn/symbol.hpp>

namespace tarn {

struct InputLayerOptions {
  Shape batch_shape{};
  DType dtype = DType::float32;
  std::string name{};
};
/// Checks a model's input and converts it to the declared type.
using InputLayer = BuiltinLayer<"InputLayer", InputLayerOptions>;

inline bool is_input_layer(const Layer& layer) { return layer.class_name() == "InputLayer"; }
/// The declared shape, with its batch axis, and type.
TensorSpec input_spec(const Layer& input_layer);
Symbol start_graph(const Layer& input_layer);

}  // namespace tarn
