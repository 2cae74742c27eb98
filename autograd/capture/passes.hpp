// The passes that every backend gets. Each keeps the step's meaning.
#pragma once

#include "autograd/capture/recording.hpp"

namespace tarn::capture {

/// Moves the transposes around channels-first convolutions through the ops between them, until they meet and cancel.
void propagate_layouts(Recording& recording);

/// Makes the zeros around a convolution's input its own padding, in its gradients too.
void fold_padding(Recording& recording);

/// Scales a convolution's weights in place of its result, when the statistics do not depend on the batch.
void fold_batch_norm(Recording& recording);

/// Joins ReLU to convolution, and addition and ReLU to batch normalization. Behind max pooling, it takes ReLU's mask
/// and the bias's gradient from the pooled values, so that the full activation need not be kept. Behind a cap, as
/// in ReLU6, it takes the mask from the capped values, for the same reason.
void fuse(Recording& recording);

/// Moves to `updates` the optimizer steps that can overwrite their variables.
void update_in_place(Recording& recording);

/// Starts each all-reduce of gradients as soon as they exist, so that it overlaps with the rest of the backward pass.
void start_all_reduces_early(Recording& recording);

/// Replaces each fused op by its unfused form, for an exporter, unless it `stays`.
void expand_fused_ops(Recording& recording, const std::function<bool(const ir::Node&)>& stays);

/// The first six passes in that order, then the backend's own, and last the hoisting of constants.
void optimise(Recording& recording);

}  // namespace tarn::capture
