// Reductions along the middle axis of (outer, size, inner).

#include "backends/core/scalar_math.hpp"
#include "backends/cpu/kernels/integers.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/channel_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

void sum_into_channels(AxisSplit split, const float* x, float* y) {
  channel_sums<1>(
      split, [x](int64_t at, auto /*reader*/) { return std::array<Vec, 1>{load(x + at)}; },
      [y](int64_t channel, const auto& sums) { y[channel] = static_cast<float>(sums[0]); });
}

/// Reduces with `combine`, whose identity is `neutral`. Vectors run along the inner axis if there is one.
template <class Combine>
void fold(AxisSplit split, const float* x, float* y, float neutral, const Combine& combine) {
  parallel_for(split.outer, split.size * split.inner, [&](Share share) {
    for (int64_t outer = share.begin; outer < share.end; ++outer) {
      const float* slab = x + outer * split.size * split.inner;
      float* result = y + outer * split.inner;
      if (split.inner > 1) {
        std::fill_n(result, split.inner, neutral);
        for (int64_t j = 0; j < split.size; ++j) {
          fill_vectors(result, 0, split.inner,
                       [&](int64_t i) { return combine(load(result + i), load(slab + j * split.inner + i)); });
        }
        continue;
      }
      Vec total = splat(neutral);
      for (int64_t j = 0; j < split.size; j += lanes) {
        total = combine(total, hn::IfThenElse(first_lanes(split.size - j), load(slab + j), splat(neutral)));
      }
      float partial[lanes];
      store(total, partial);
      for (int64_t lane = 1; lane < std::min(lanes, split.size); ++lane) total = combine(total, splat(partial[lane]));
      *result = hn::GetLane(total);
    }
  });
}

/// Only a short sum is a plain fold. The others go through `channel_sums`, whose error does not grow with the length.
void sum_along_middle(AxisSplit split, const float* x, float* y) {
  if (split.inner == 1) {
    sum_into_channels({1, split.outer, split.size}, x, y);
  } else if (split.size <= vectors_per_float_sum) {
    fold(split, x, y, 0, [](Vec a, Vec b) { return a + b; });
  } else {
    parallel_for(split.outer, split.size * split.inner, [&](Share share) {
      for (int64_t outer = share.begin; outer < share.end; ++outer) {
        sum_into_channels({split.size, split.inner, 1}, x + outer * split.size * split.inner, y + outer * split.inner);
      }
    });
  }
}

void reduce(Reduction code, AxisSplit split, const float* x, float* y) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  switch (code) {
    case Reduction::sum: sum_along_middle(split, x, y); break;
    case Reduction::product: fold(split, x, y, 1, [](Vec a, Vec b) { return a * b; }); break;
    case Reduction::max: fold(split, x, y, -infinity, [](Vec a, Vec b) { return maximum(a, b); }); break;
    case Reduction::min: fold(split, x, y, infinity, [](Vec a, Vec b) { return minimum(a, b); }); break;
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(reduce);

void CpuBackend::reduce(Reduction code, AxisSplit split, In x, Out y) {
  if (!is_floating(x.dtype)) {
    integer_reduce(code, split, x, y);
    return;
  }
  if (x.dtype != DType::float32) {
    Backend::reduce(code, split, x, y);
    return;
  }
  HWY_DYNAMIC_DISPATCH(reduce)(code, split, x.as<float>(), y.as<float>());
}

void CpuBackend::arg_reduce(Reduction code, AxisSplit split, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::arg_reduce(code, split, x, y);
    return;
  }
  parallel_for(split.outer * split.inner, 4 * split.size, [&](Share share) {
    for (int64_t result = share.begin; result < share.end; ++result) {
      const float* line = x.as<float>() + result / split.inner * split.size * split.inner + result % split.inner;
      int64_t best = 0;
      for (int64_t j = 1; j < split.size; ++j) {
        best = beats(code, line[j * split.inner], line[best * split.inner]) ? j : best;
      }
      y.as<int64_t>()[result] = best;
    }
  });
}

}  // namespace tarn::cpu
#endif
