#pragma once

// What the families of ops share, and what layers may use beyond the public ops.

#include <tarn/op.hpp>
#include <tarn/ops/elementwise.hpp>
#include <tarn/ops/reduce.hpp>
#include <tarn/ops/shape.hpp>
#include <tarn/tree.hpp>

#include "backends/support/arithmetic.hpp"

namespace tarn {

/// The same values as a new node on any tape.
Tensor fresh_identity(const Tensor& x);
/// The transpose of broadcasting.
Tensor sum_to(const Tensor& x, const Shape& shape);
/// `gradient` where `x` is above zero, and zero elsewhere.
Tensor keep_where_positive(const Tensor& gradient, const Tensor& x);
/// A reshape in which -1 is a free size, and never one to work out.
Tensor view_as(const Tensor& x, const Shape& shape);

/// Where the sequence of `random::next_seed` stands.
struct RandomState {
  int64_t seed;
  int64_t draws;
};
RandomState random_state();
void set_random_state(RandomState state);
/// Undoes the last `count` draws since `earlier`, unless another thread has drawn too.
void give_back_seeds(RandomState earlier, int64_t count);

inline Tensor as_float(const Tensor& x) { return is_floating(x.dtype()) ? x : x.to(DType::float32); }

/// As (outer, size, inner) around one axis.
inline Tensor view_around(const Tensor& x, int axis) {
  const AxisSplit split = split_at(x.shape(), axis, axis + 1);
  return view_as(x, {split.outer, split.size, split.inner});
}

/// The one float type that all inputs must have.
inline DType float_type(const Specs& inputs) {
  for (const TensorSpec& input : inputs) {
    if (!is_floating(input.dtype)) fail("an input is {}; expected float32 or float64", input.dtype);
    if (input.dtype != inputs[0].dtype) {
      fail("the inputs are {} and {}; convert one with to()", inputs[0].dtype, input.dtype);
    }
  }
  return inputs[0].dtype;
}

inline void expect_shape(std::string_view what, const Shape& shape, const Shape& expected) {
  if (!compatible(shape, expected)) fail("{} has shape {}; expected {}", what, shape, expected);
}

}  // namespace tarn
