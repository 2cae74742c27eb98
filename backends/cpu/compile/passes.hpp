// The passes of the cpu backend, in the order that `lower` runs them.
#pragma once

#include <tarn/ir/program.hpp>

namespace tarn::cpu {

/// Lets plain SGD update only the rows of an embedding that the batch has read.
void make_updates_sparse(ir::Program& program);

/// Fixes the algorithm and tables of each convolution and matrix product, joins a following bias and ReLU to it, and
/// makes the packing of its weights a node of its own. Constants must have been hoisted.
void prepare_products(ir::Program& program);

/// Turns each expression of elementwise ops into one pass over memory.
void fuse_expressions(ir::Program& program);

/// Lets a convolution or product apply the expression that alone reads it, in place, while its outputs are in the
/// cache.
void join_epilogues(ir::Program& program);

/// Turns each group of ops that treat samples apart into one node, in which a thread takes a tile of a few samples
/// through all of them. Values that stay inside the group never leave the cache.
void loop_over_samples(ir::Program& program);

/// Keeps a small step's data from moving between the caches of the cores, which can cost more than the arithmetic.
void keep_data_on_its_core(ir::Program& program);

}  // namespace tarn::cpu
