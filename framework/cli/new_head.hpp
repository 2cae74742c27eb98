// --new-head.
#pragma once

#include <tarn/model.hpp>

namespace tarn::cli {

/// So that the data is not held to the classes of the old head.
void forget_classes(const Model& model);
/// The model with a fresh head for the data's classes, or for the last axis of its targets.
Model with_head_for(const Model& model, const Dataset& data);

}  // namespace tarn::cli
