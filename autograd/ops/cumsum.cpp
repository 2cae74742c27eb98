// Prefix sums by Brent and Kung's scan. It is made of ordinary ops, which give it its gradients and its export.

#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// Along the middle axis of (outer, length, inner). Each level halves the length, so the work is linear, and each
/// result is a tree of at most 2 log2(length) additions.
///
///     x             1  2  3  4  5  6
///     pair sums        3     7    11
///     their scan       3    10    21     the results at the odd positions
///     even results  1     6    15        x, plus the odd result before it
Tensor prefix_sums(const Tensor& x) {
  const int64_t length = x.shape()[1];
  if (length < 2) return x;
  if (length % 2 != 0) return ops::slice_axis(prefix_sums(ops::pad(x, {{0, 0}, {0, 1}, {0, 0}})), 1, {0, length});

  const Tensor even = ops::slice_axis(x, 1, {.start = 0, .step = 2});
  const Tensor odd = ops::slice_axis(x, 1, {.start = 1, .step = 2});
  const Tensor odd_sums = prefix_sums(even + odd);
  const Tensor before = ops::slice_axis(ops::pad(odd_sums, {{0, 0}, {1, 0}, {0, 0}}), 1, {0, length / 2});
  return view_as(ops::stack({even + before, odd_sums}, 2), x.shape());
}

}  // namespace

Tensor ops::cumsum(const Tensor& x, std::optional<int64_t> axis) {
  if (!axis) return cumsum(view_as(x, {x.size()}), 0);
  const int place = in_context("cumsum", [&] { return x.shape().resolve_axis(*axis); });
  Tensor terms = is_floating(x.dtype()) ? x : x.to(DType::int64);
  if (x.shape()[place] == unknown) return terms;  // Only shapes are being inferred.
  return view_as(prefix_sums(view_around(terms, place)), x.shape());
}

}  // namespace tarn
