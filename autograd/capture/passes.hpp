// The rewrites of a recorded step, in the order that `optimise` applies them. Each keeps the step's meaning.
#pragma once

#include "autograd/capture/program.hpp"

namespace tarn::capture {

void remove_dead_nodes(Program& program);

/// Moves the transposes around channels-first convolutions through the ops between them, until they meet and cancel.
void cancel_layout_changes(Program& program);

/// Scales a convolution's weights in place of its result, when the statistics do not depend on the batch.
void fold_batch_norm(Program& program);

/// Joins ReLU to convolution, and addition and ReLU to batch normalization. Behind max pooling, it takes ReLU's mask
/// and the bias's gradient from the pooled values, so that the full activation need not be kept.
void fuse(Program& program);

/// For the cpu: fixes each convolution's algorithm and tables, and makes the packing of its weights a node of its own.
void prepare_convolutions(Program& program);

/// Moves to `steady` the nodes that depend only on constants and on variables that the step leaves alone.
void separate_steady(Program& program);

/// Moves to `updates` the optimizer steps that can overwrite their variables.
void separate_updates(Program& program);

/// Starts each exchange of gradients with other ranks as soon as they exist, so that it overlaps with the rest.
void start_exchanges_early(Program& program);

/// For the cpu: turns each stretch of ops that treat samples apart into one node, in which a thread takes a few samples
/// at a time through all of them. Values that stay inside never leave the cache.
void loop_over_samples(Program& program);

inline void optimise(Program& program) {
  const bool is_cpu = program.device == "cpu";
  remove_dead_nodes(program);
  cancel_layout_changes(program);
  fold_batch_norm(program);
  fuse(program);
  if (is_cpu) prepare_convolutions(program);
  separate_steady(program);
  separate_updates(program);
  start_exchanges_early(program);
  if (is_cpu) loop_over_samples(program);
}

}  // namespace tarn::capture
