// The passes of the cpu backend, in the order that `lower` runs them.
#pragma once

#include <tarn/ir/program.hpp>

namespace tarn::cpu {

/// Fixes each convolution's algorithm and tables, and makes the packing of its weights a node of its own.
void prepare_convolutions(ir::Program& program);

/// Turns each group of ops that treat samples apart into one node, in which a thread takes a tile of a few samples
/// through all of them. Values that stay inside the group never leave the cache.
void loop_over_samples(ir::Program& program);

}  // namespace tarn::cpu
