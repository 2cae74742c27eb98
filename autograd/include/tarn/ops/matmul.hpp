#pragma once

#include <tarn/tensor.hpp>

#include <string_view>

namespace tarn::ops {

/// Whether to swap the last two axes of an operand, which costs no copy.
struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// (..., rows, depth) by (..., depth, columns). The leading axes broadcast, and a vector counts as one row on the left
/// and one column on the right, as in NumPy.
Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {});

/// A sum of products in NumPy's notation, with one letter for each axis. Letters that the output lacks are summed over.
///
///     einsum("bij,bjk->bik", {a, b})  a batch of matrix products
///     einsum("ii", {a})               the trace; without "->", the output has the letters that occur once, sorted
///     einsum("...i,...i", {a, b})     dot products, over leading axes that broadcast
///
/// Axes of size 1 broadcast. Operands are contracted in pairs, floats by `matmul`. Integers and bools give exact int64.
Tensor einsum(std::string_view subscripts, const Tensors& operands);

}  // namespace tarn::ops
