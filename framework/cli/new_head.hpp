// --new-head.
#pragma once

#include <tarn/model.hpp>

namespace tarn::cli {

/// The model with a fresh head for the data's classes, or for the last axis of its targets.
Model with_head_for(const Model& model, const Dataset& data);

}  // namespace tarn::cli
