// tarn's ops in ONNX's terms.
#pragma once

#include "autograd/ops/forms.hpp"
#include "framework/formats/onnx/graph.hpp"

namespace tarn::onnx {

/// One op's call. Where an input is a constant, `constants` has it.
struct Call {
  Graph& graph;
  const Op& op;
  Values inputs{};
  Tensors constants{};
  std::vector<FreeShape> input_shapes{};
  std::vector<FreeShape> output_shapes{};
  Specs outputs{};  ///< These two are at a batch of two.
  Shape first_shape{};
};

/// An op that ONNX cannot express is an error.
Values translate(const Call& call);
Value translate_conv(const Call& call, const form::Conv& conv);
Values translate_pool(const Call& call, const form::Pool& pool);

}  // namespace tarn::onnx
