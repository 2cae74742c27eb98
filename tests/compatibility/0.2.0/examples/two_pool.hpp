// Adaptive pooling from ordinary pooling and a gather.
//
// With n inputs and m outputs, every adaptive window is ceil(n / m) cells long, or one more. So along each axis, pool
// at stride 1 with both lengths, and pick each output from the pool of its length.
#pragma once

#include <tarn/ops.hpp>

namespace two_pool {

using namespace tarn;
using Pool = std::function<Tensor(const Tensor& x, const Sizes& pool_size)>;

inline Tensor average(const Tensor& x, const Sizes& size) {
  return ops::average_pool(x, {.pool_size = size, .strides = 1});
}
inline Tensor maximum(const Tensor& x, const Sizes& size) {
  return ops::max_pool(x, {.pool_size = size, .strides = 1});
}

/// x is (batch, spatial..., channels).
inline Tensor adaptive_pool(Tensor x, const std::vector<int64_t>& output_size, const Pool& pool) {
  for (int64_t axis = 0; axis < std::ssize(output_size); ++axis) {
    const int64_t n = x.shape()[axis + 1];
    const int64_t m = output_size[axis];
    const int64_t shorter = (n + m - 1) / m;

    std::vector<int64_t> window(output_size.size(), 1);
    Tensors pools;
    for (window[axis] = shorter; window[axis] <= std::min(shorter + 1, n); ++window[axis])
      pools.push_back(pool(x, window));

    // In integers: float32 puts some bounds one cell off, for 5001 to 5000 among others.
    std::vector<int64_t> picks;
    for (int64_t i = 0; i < m; ++i) {
      const int64_t start = i * n / m;
      const int64_t end = ((i + 1) * n + m - 1) / m;
      picks.push_back(start + (end - start > shorter ? n - shorter + 1 : 0));
    }
    x = ops::take(ops::concatenate(pools, axis + 1), Tensor({m}, picks, x.device()), axis + 1);
  }
  return x;
}

}  // namespace two_pool
