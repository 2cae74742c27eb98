// Reductions, and ops that work along an axis. With `keepdims`, a reduced axis stays with size 1.
#pragma once

#include <tarn/tensor.hpp>

namespace tarn {

/// All axes by default, or one, or a list. A negative axis counts from the end.
class Axes {
 public:
  Axes() = default;
  Axes(std::integral auto axis) : axes_{static_cast<int64_t>(axis)}, is_all_(false) {}
  Axes(std::initializer_list<int64_t> axes) : axes_(axes), is_all_(false) {}
  Axes(std::vector<int64_t> axes) : axes_(std::move(axes)), is_all_(false) {}

  /// For each axis of `shape`, whether it is one of these.
  std::vector<bool> mask(const Shape& shape) const;

 private:
  std::vector<int64_t> axes_;
  bool is_all_ = true;
};

namespace ops {

/// Integers and bools are summed and multiplied as int64.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// Integers give float32, here and in `var`.
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The biased variance, mean((x - mean(x))^2).
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// These propagate NaN, and share the gradient evenly among ties.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The int64 position of the first extreme.
Tensor argmax(const Tensor& x, int64_t axis = -1);
Tensor argmin(const Tensor& x, int64_t axis = -1);

/// y[i] = x[0] + ... + x[i] along `axis`; without an axis, x is flattened first. Integers and bools give int64.
/// The work is linear in the length n, and the rounding error grows with log n.
Tensor cumsum(const Tensor& x, std::optional<int64_t> axis = {});

/// exp(logits) / sum(exp(logits)) along `axis`, and its logarithm, both without overflow.
Tensor softmax(const Tensor& logits, int64_t axis = -1);
Tensor log_softmax(const Tensor& logits, int64_t axis = -1);
/// The loss of each row of `logits`, whose last axis holds the classes. `labels` holds either one class number per
/// row, or probabilities in the shape of `logits`.
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels);

}  // namespace ops
}  // namespace tarn
