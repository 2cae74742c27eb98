// The attributes of the built-in ops. An op derives from its form, so that rewriting and export can tell what it does.
#pragma once

#include <tarn/op.hpp>

#include "autograd/ops/pool_ops.hpp"
#include "backends/core/window_rules.hpp"

namespace tarn {

/// Null if the op has another form.
template <class Form>
const Form* form_of(const Op& op) {
  return dynamic_cast<const Form*>(&op);
}

struct ConvSpec {
  std::vector<Slide> slides;
  int64_t groups = 1;

  int rank() const { return static_cast<int>(slides.size()); }
  /// The kernel's leading axes.
  Shape sets(const Shape& kernel) const { return kernel.slice(0, kernel.rank() - rank() - 2); }
  Shape output_shape(const Shape& input, const Shape& kernel) const;
  ConvGeometry geometry(const Shape& input, const Shape& kernel) const;
};

/// Element i of `block` lies at starts + i * steps in `whole`.
struct Placement {
  Shape whole;
  Shape block;
  std::vector<int64_t> starts;
  std::vector<int64_t> steps;
};

namespace form {

/// Each output element depends only on the input elements at its place, after broadcasting.
struct Elementwise {};
struct UnaryCode : Elementwise {
  Unary code;
};
struct BinaryCode : Elementwise {
  Binary code;
};
struct Where : Elementwise {};
struct Cast : Elementwise {};
struct Broadcast : Elementwise {};

/// Over the neighbouring axes from `first` up to `last`, which stay as axes of size 1.
struct Reduce {
  Reduction code;
  bool gives_position;
  int first;
  int last;
};
struct Softmax {
  bool take_log;
};
struct Transpose {
  std::vector<int64_t> axes;
};
/// Takes the block out of the whole, or with a background puts it in.
struct Block {
  Placement placement;
  std::optional<double> background{};
};
struct Concatenate {
  int axis;  ///< From the end.
};
/// On (outer, size, inner). It gathers without `scattered_size`, and scatters into that many entries with it.
struct Indexed {
  std::optional<int64_t> scattered_size;
};
struct Matmul {
  bool transpose_a;
  bool transpose_b;
};

struct Conv {
  /// The inputs are (x, kernel, [bias]), (upstream, kernel) and (x, upstream).
  enum Pass { forward, input_gradient, filter_gradient };
  Pass pass;
  ConvSpec spec;
  bool relu = false;
};

struct Pool {
  /// The inputs of a gradient are (upstream, indices), (upstream) and (x, upstream).
  enum Kind { max, average, lp };
  Kind kind;
  bool is_gradient;
  PoolSpec spec;
  double power = 0;
};

/// The data are (outer, channels, inner), and all else is (channels).
struct Norm {
  enum Step { moments, apply, sums, gradient };
  Step step;
  bool relu = false;
};

struct Update {
  UpdateRule rule;
  size_t weights;
};

}  // namespace form

/// Ops from their forms. `input_shape` is that of the tensor that was pooled.
OpPtr conv_op(const ConvSpec& spec, bool relu);
OpPtr pool_op(const form::Pool& pool, bool with_indices, const Shape& input_shape);
/// Batch normalization that may take a sixth input to add, and then ReLU. It has no gradient.
OpPtr fused_norm_op(bool relu);

}  // namespace tarn
