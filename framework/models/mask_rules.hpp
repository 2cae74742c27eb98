// Where a version of Keras treats masks otherwise than tarn's layers do, the calls in a graph that it saved follow it,
// since the weights were trained that way.
//
//   Keras 2   A merging layer shows a step only if all its inputs do, and computes as if they had no masks.
//   Keras 3   MultiHeadAttention takes the masks off its inputs, so a residual connection around it has none.
//             A recurrent layer that is given initial states, and no mask by keyword, only passes the mask on.
#pragma once

#include <tarn/layer.hpp>

namespace tarn {

/// Beside a node's "args": whose rules it follows, "keras2", "keras3" or "tarn". Keras ignores it.
inline constexpr const char* mask_rules_key = "tarn_mask_rules";

/// Gives a call's arguments the keyword `mask_rules_keyword`, if those rules differ from tarn's for this call.
void note_mask_rules(const Layer& layer, size_t input_count, const Config& rules, Config& arguments);
/// What a saved node needs under `mask_rules_key`, or null.
Config saved_mask_rules(const Layer& layer, size_t input_count, const Config& arguments);

/// Makes the calls of one run of a graph.
class MaskRules {
 public:
  Tensors call(const Layer& layer, const Tensors& given, const CallOptions& options);
  /// The tensors, without the masks that attention layers have taken.
  Tensors without_taken_masks(Tensors tensors) const;

 private:
  std::vector<std::pair<Tensor, Layer>> taken_;
};

}  // namespace tarn
