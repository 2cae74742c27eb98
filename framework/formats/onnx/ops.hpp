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
  Specs outputs{};  ///< These two are at a batch of two.
  Shape first_shape{};
};

/// An op that ONNX cannot express is an error.
Values translate(const Call& call);
/// The forward pass, or the input gradient, which is a transposed convolution.
Value translate_conv(const Call& call, const ConvSpec& spec, bool is_forward);
Values translate_pool(const Call& call, const ir::Pool& pool);

}  // namespace tarn::onnx
