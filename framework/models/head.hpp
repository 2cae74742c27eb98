// A model's head: its last layer that has weights, and the layers without any from there to the output.
#pragma once

#include "framework/models/model_impl.hpp"

namespace tarn {

/// The calls from the one with weights to the output, with nested models opened. Any Dropout right before it counts
/// too.
std::vector<const LayerCall*> head_calls(const Model& model);

/// The units or filters of the head's layer that has weights.
int64_t head_units(const Model& model);
/// So that new data is not held to the classes of the old head.
void forget_classes(const Model& model);

}  // namespace tarn
