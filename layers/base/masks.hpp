// How masks go through calls of layers, and what layers do with them.
#pragma once

#include <tarn/layer.hpp>
#include <tarn/mask.hpp>
#include <tarn/ops/elementwise.hpp>

namespace tarn {

bool has_any_mask(const Tensors& tensors);

/// Whether a call gives its inputs' masks by the keyword "mask", and tarn is to attach them. Operators and a user's
/// layers read their keywords themselves.
bool has_mask_keyword(const Layer& layer, const Config& arguments);
/// The inputs with those masks, and without the inputs that are the masks. `arguments` changes to match.
Tensors take_mask_keyword(const Tensors& inputs, Config& arguments);

/// Gives the outputs of a call the masks that the layer's `mask_use` promises.
void settle_masks(const Layer& layer, const Tensors& inputs, Tensors& outputs);

/// A keyword that a graph reads and its layers ignore; see framework/models/mask_rules.hpp.
inline constexpr const char* mask_rules_keyword = "mask_rules";

/// Adds a message to what `find_dropped_masks` gives, if that is running.
void note_lost_mask(const std::string& message);

/// The warnings about the masks that `layer` drops within itself, for inputs without any.
std::vector<std::string> find_dropped_masks(const Layer& layer, const std::vector<TensorSpec>& inputs);

/// Whether the mask has the shape of x without its last axis.
bool is_mask_of_rows(const Tensor& mask, const Tensor& x);
void expect_mask_of_rows(const Tensor& mask, const Tensor& x);

/// x where a mask of its leading axes is true, and `otherwise` elsewhere. Without a mask, it is x.
Tensor where_shown(const Tensor& mask, const Tensor& x, const Operand& otherwise);
/// Whether any element along the axis is not 0.
Tensor any_along(const Tensor& x, int64_t axis);

}  // namespace tarn
