// `einsum` as transposes, sums and matrix products. Take "bii,bij,jk->bk":
//
//   1. Each operand takes its diagonals and drops its axes of size 1, which broadcast:  bi, bij, jk.
//   2. Two operands at a time become one. For bi and bij, b is a batch axis since the output needs it, and i is
//      contracted since nothing else does: (b, 1, i) times (b, i, j) gives bj. Then bj times jk gives bk.
//   3. The last operand is summed over what the output lacks, and transposed into the output's order.

#include <tarn/ops/matmul.hpp>

#include <algorithm>
#include <map>

#include "autograd/ops/common.hpp"
#include "autograd/ops/einsum_subscripts.hpp"

namespace tarn::subscripts {
namespace {

/// A tensor with a label for each axis.
struct Factor {
  Tensor values;
  Labels labels;
};

bool has(const Labels& labels, Label label) { return std::ranges::find(labels, label) != labels.end(); }
int axis_of(const Labels& labels, Label label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

// Set operations, which keep the order of `a`.

Labels common(Labels a, const Labels& b) {
  std::erase_if(a, [&](Label label) { return !has(b, label); });
  return a;
}

Labels without(Labels a, const Labels& b) {
  std::erase_if(a, [&](Label label) { return has(b, label); });
  return a;
}

Labels merged(Labels a, const Labels& b) {
  for (const Label label : b) {
    if (!has(a, label)) a.push_back(label);
  }
  return a;
}

/// For a label on two axes of size n: in their n * n elements, the diagonal is every (n + 1)th. It becomes the last
/// axis.
Factor take_diagonal(const Factor& factor, int first, int second) {
  const Shape& shape = factor.values.shape();
  const Label label = factor.labels[first];
  if (!sizes_agree(shape[first], shape[second])) {
    fail("{} is on axes of unequal size in shape {}", describe(label), shape);
  }
  const int64_t size = std::max(shape[first], shape[second]);

  const Tensor moved = ops::move_axis(ops::move_axis(factor.values, second, -1), first, -1);
  const Shape others = moved.shape().slice(0, moved.rank() - 2);
  const Tensor flat = view_as(moved, join(others, {multiply_sizes(size, size)}));
  Factor diagonal{size == unknown ? flat : ops::slice_axis(flat, -1, {.step = size + 1}), factor.labels};
  diagonal.labels.erase(diagonal.labels.begin() + second);
  diagonal.labels.erase(diagonal.labels.begin() + first);
  diagonal.labels.push_back(label);
  return diagonal;
}

Factor without_repeated_labels(const Factor& factor) {
  for (int axis = 0; axis < factor.values.rank(); ++axis) {
    const int first = axis_of(factor.labels, factor.labels[axis]);
    if (first != axis) return without_repeated_labels(take_diagonal(factor, first, axis));
  }
  return factor;
}

/// Sums over the axes that are not `needed`.
Factor summed_to(const Factor& factor, const Labels& needed) {
  std::vector<int64_t> axes;
  for (const Label label : without(factor.labels, needed)) axes.push_back(axis_of(factor.labels, label));
  return {ops::sum(factor.values, axes), common(factor.labels, needed)};
}

/// The values, with their axes in the order in which `order` has their labels.
Tensor in_order(const Factor& factor, const Labels& order) {
  std::vector<int64_t> axes;
  for (const Label label : common(order, factor.labels)) axes.push_back(axis_of(factor.labels, label));
  return ops::transpose(factor.values, axes);
}

class Contraction {
 public:
  Contraction(const Equation& equation, const Tensors& operands) : output_(equation.output) {
    DType dtype = DType::int64;
    for (const Tensor& operand : operands) dtype = promote_types(dtype, operand.dtype());
    for (size_t i = 0; i < operands.size(); ++i) {
      factors_.push_back(without_repeated_labels({operands[i].to(dtype), equation.inputs[i]}));
      note_sizes(factors_.back(), i);
    }
    for (Factor& factor : factors_) factor = without_unit_axes(factor);
  }

  Tensor evaluate() {
    while (factors_.size() > 1) {
      const auto [first, second] = next_pair();
      factors_[first] = multiply(factors_[first], factors_[second], needed_without(first, second));
      factors_.erase(factors_.begin() + second);
    }
    return view_as(in_order(summed_to(factors_[0], output_), output_), shape_of(output_));
  }

 private:
  void note_sizes(const Factor& factor, size_t number) {
    for (int axis = 0; axis < factor.values.rank(); ++axis) {
      const int64_t size = factor.values.shape()[axis];
      int64_t& known = sizes_.try_emplace(factor.labels[axis], size).first->second;
      if (size == 1) continue;
      if (known != 1 && !sizes_agree(known, size)) {
        fail("{} has size {} in operand {}, but size {} in an earlier one", describe(factor.labels[axis]), size, number,
             known);
      }
      if (known == 1 || known == unknown) known = size;
    }
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const Label label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  /// A factor that lacks a label is the same all along it, which is what broadcasting an axis of size 1 means.
  Factor without_unit_axes(const Factor& factor) const {
    Labels kept;
    for (int axis = 0; axis < factor.values.rank(); ++axis) {
      if (factor.values.shape()[axis] != 1) kept.push_back(factor.labels[axis]);
    }
    return {view_as(factor.values, shape_of(kept)), kept};
  }

  /// The labels of the output and of the other factors.
  Labels needed_without(int first, int second) const {
    Labels needed = output_;
    for (int i = 0; i < std::ssize(factors_); ++i) {
      if (i != first && i != second) needed = merged(needed, factors_[i].labels);
    }
    return needed;
  }

  /// The pair whose product has the fewest axes, so that "ij,jk,k" never multiplies the two matrices. Sizes play no
  /// part, because a model must run the same ops at every batch size to be exported.
  std::pair<int, int> next_pair() const {
    std::pair<int, int> best;
    size_t fewest_axes = SIZE_MAX;
    for (int first = 0; first < std::ssize(factors_); ++first) {
      for (int second = first + 1; second < std::ssize(factors_); ++second) {
        const Labels both = merged(factors_[first].labels, factors_[second].labels);
        const size_t axes = common(both, needed_without(first, second)).size();
        if (axes >= fewest_axes) continue;
        fewest_axes = axes;
        best = {first, second};
      }
    }
    return best;
  }

  /// With one axis for each of `labels`, of size 1 where the factor lacks it.
  Tensor broadcastable(const Factor& factor, const Labels& labels) const {
    Shape shape;
    for (const Label label : labels) shape.push_back(has(factor.labels, label) ? sizes_.at(label) : 1);
    return view_as(in_order(factor, labels), shape);
  }

  /// As (batch, rows, columns), with each group of labels flattened.
  Tensor as_matrices(const Factor& factor, const Labels& batch, const Labels& rows, const Labels& columns) const {
    const Shape matrix{shape_of(rows).size(), shape_of(columns).size()};
    const Tensor ordered = in_order(factor, merged(merged(batch, rows), columns));
    return view_as(ordered, batch.empty() ? matrix : join({shape_of(batch).size()}, matrix));
  }

  /// The product of two factors, summed over all labels that are not `needed`.
  Factor multiply(const Factor& first, const Factor& second, const Labels& needed) const {
    const Factor a = summed_to(first, merged(needed, second.labels));
    const Factor b = summed_to(second, merged(needed, first.labels));
    const Labels shared = common(a.labels, b.labels);
    const Labels depth = without(shared, needed);
    // `matmul` is for floats, which could not hold every integer.
    if (depth.empty() || !is_floating(a.values.dtype())) {
      const Labels all = merged(a.labels, b.labels);
      return summed_to({broadcastable(a, all) * broadcastable(b, all), all}, needed);
    }

    const Labels batch = common(shared, needed);
    const Labels rows = without(a.labels, shared);
    const Labels columns = without(b.labels, shared);
    // The flags save a copy of an operand that already has the other order.
    const ops::MatmulOptions flags{.transpose_a = !has(depth, a.labels.back()),
                                   .transpose_b = has(depth, b.labels.back())};
    const Tensor left = flags.transpose_a ? as_matrices(a, batch, depth, rows) : as_matrices(a, batch, rows, depth);
    const Tensor right =
        flags.transpose_b ? as_matrices(b, batch, columns, depth) : as_matrices(b, batch, depth, columns);
    const Labels labels = merged(merged(batch, rows), columns);
    return {view_as(ops::matmul(left, right, flags), shape_of(labels)), labels};
  }

  Labels output_;
  std::vector<Factor> factors_;
  std::map<Label, int64_t> sizes_;  ///< After broadcasting.
};

}  // namespace
}  // namespace tarn::subscripts

namespace tarn {

Tensor ops::einsum(std::string_view subscripts, const Tensors& operands) {
  const auto place = [&] { return fmt::format("einsum '{}'", subscripts); };
  return in_context(
      place, [&] { return subscripts::Contraction(subscripts::parse(subscripts, operands), operands).evaluate(); });
}

}  // namespace tarn
