// tarn's ops in ONNX's terms.
#pragma once

#include <tarn/ir/kinds.hpp>

#include "framework/formats/onnx/graph.hpp"

namespace tarn::onnx {

/// One op's call. Where an input is a constant, `constants` has it.
struct Call {
  Graph& graph;
  const ir::Kind& kind;
  Values inputs{};
  Tensors constants{};
  std::vector<FreeShape> input_shapes{};
  std::vector<FreeShape> output_shapes{};
  std::vector<TensorSpec> outputs{};  ///< These two are those of one trial, at a batch of two.
  Shape first_shape{};
};

/// An op that ONNX cannot express is an error.
Values translate(const Call& call);
/// The forward pass, or the input gradient, which is a transposed convolution.
Value translate_conv(const Call& call, const ConvSpec& spec, bool is_forward);
Values translate_pool(const Call& call, const ir::Pool& pool);
/// The maxima or averages of x, which is (batch, channels, spatial...).
Value pooled_at_free_sizes(Graph& g, Value x, const PoolSpec& spec, bool is_max);
/// The second axis of x, resized to `outputs` by whole-number arithmetic, since Resize rounds ties in floats.
Value nearest_at_free_size(Graph& g, const Value& x, int64_t outputs);

}  // namespace tarn::onnx
