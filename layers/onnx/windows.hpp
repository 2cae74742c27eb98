// The attributes that ONNX's convolution and pooling share.
#pragma once

#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {

struct WindowAttributes {
  /// For an input of (batch, channels, spatial...). `kernel` gives the sizes if the node does not.
  WindowAttributes(NodeCall& node, const Shape& input, const Shape& kernel = {});

  int rank() const { return static_cast<int>(sizes.size()); }
  int64_t extent(int axis) const;
  bool is_dilated() const { return dilations != Integers(rank(), 1); }
  bool is_strided() const { return strides != Integers(rank(), 1); }
  bool is_padded() const { return margins != std::vector<Margins>(rank()); }

  enum class AutoPad { not_set, valid, same_upper, same_lower };
  bool is_same() const { return auto_pad == AutoPad::same_upper || auto_pad == AutoPad::same_lower; }

  Integers sizes;
  Integers strides;
  Integers dilations;
  AutoPad auto_pad;
  std::vector<Margins> margins;  ///< With `auto_pad` worked out for this input.
};

/// What a transposed convolution crops from the whole spread of its windows. A negative margin adds zeros.
std::vector<Margins> transposed_crops(NodeCall& node, const WindowAttributes& window, const Shape& input);

/// From ONNX's (filters, channels of a group, taps...) to tarn's (taps..., channels of a group, filters).
Tensor with_taps_first(const Tensor& kernel);

}  // namespace tarn::onnx
