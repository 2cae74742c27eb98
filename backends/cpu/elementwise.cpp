// Functions of several arguments, with broadcasting.

#include "backends/cpu/strided_loop.hpp"
#include "backends/scalar_math.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Calls work(element) with element(i) reading a dense run or a broadcast value, so that each case gets its own loop.
template <class T, class Work>
HWY_INLINE void with_elements(const T* x, int64_t stride, const Work& work) {
  if (stride != 0) return work([x](int64_t i) { return x[i]; });
  work([value = *x](int64_t /*i*/) { return value; });
}

template <class Work>
HWY_INLINE void with_vectors(const float* x, int64_t stride, const Work& work) {
  if (stride != 0) return work([x](int64_t i) { return load(x + i); });
  work([value = *x](int64_t /*i*/) { return splat(value); });
}

void binary_run(Binary code, const float* a, int64_t a_stride, const float* b, int64_t b_stride, float* y,
                int64_t count) {
  const auto run = [&](const auto& function) {
    with_vectors(a, a_stride, [&](const auto& left) {
      with_vectors(b, b_stride, [&](const auto& right) {
        fill_vectors(y, 0, count, [&](int64_t i) { return function(left(i), right(i)); });
      });
    });
  };
  switch (code) {
    case Binary::add: return run([](Vec p, Vec q) { return p + q; });
    case Binary::subtract: return run([](Vec p, Vec q) { return p - q; });
    case Binary::multiply: return run([](Vec p, Vec q) { return p * q; });
    case Binary::divide: return run([](Vec p, Vec q) { return p / q; });
    case Binary::maximum: return run([](Vec p, Vec q) { return maximum(p, q); });
    case Binary::minimum: return run([](Vec p, Vec q) { return minimum(p, q); });
    case Binary::keep_where_positive: return run([](Vec p, Vec q) { return hn::IfThenElseZero(hn::Gt(q, zero()), p); });
    default:
      for (int64_t i = 0; i < count; ++i) {
        y[i] = static_cast<float>(evaluate(code, double{a[i * a_stride]}, double{b[i * b_stride]}));
      }
  }
}

// Bools are a quarter as wide as floats; the compiler vectorises these two kernels' loops for each instruction set.
void compare_run(Binary code, const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                 uint8_t* HWY_RESTRICT y, int64_t count) {
  const auto run = [&](const auto& holds) {
    with_elements(a, a_stride, [&](const auto left) {
      with_elements(b, b_stride, [=](const auto right) {
        uint8_t* HWY_RESTRICT results = y;
        for (int64_t i = 0, end = count; i < end; ++i) results[i] = holds(left(i), right(i));
      });
    });
  };
  switch (code) {
    case Binary::equal: return run([](float p, float q) { return p == q; });
    case Binary::not_equal: return run([](float p, float q) { return p != q; });
    case Binary::less: return run([](float p, float q) { return p < q; });
    default: return run([](float p, float q) { return p <= q; });
  }
}

void select_run(const uint8_t* condition, const float* a, const float* b, const std::array<int64_t, 4>& strides,
                float* HWY_RESTRICT y, int64_t count) {
  with_elements(condition, strides[0], [&](const auto holds) {
    with_elements(a, strides[1], [&](const auto left) {
      with_elements(b, strides[2], [=](const auto right) {
        for (int64_t i = 0; i < count; ++i) {
          const float p = left(i);
          const float q = right(i);
          y[i] = holds(i) != 0 ? p : q;
        }
      });
    });
  });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(binary_run);
HWY_EXPORT(compare_run);
HWY_EXPORT(select_run);

namespace {

template <class... Views>
StridedLoop<sizeof...(Views) + 1> broadcast_loop(Out y, Views... operands) {
  return {y.shape(), {broadcast_layout(operands.shape(), y.shape())..., Layout{0, y.shape().strides()}}};
}

}  // namespace

void CpuBackend::binary(Binary code, In a, In b, Out y) {
  if (a.dtype != DType::float32) return Backend::binary(code, a, b, y);
  const auto loop = broadcast_loop(y, a, b);
  const auto& strides = loop.inner_strides();
  loop.for_each_run(1, [&](const auto& at, int64_t count) {
    const float* left = a.as<float>() + at[0];
    const float* right = b.as<float>() + at[1];
    if (is_comparison(code)) {
      HWY_DYNAMIC_DISPATCH(compare_run)(code, left, strides[0], right, strides[1], y.as<uint8_t>() + at[2], count);
    } else {
      HWY_DYNAMIC_DISPATCH(binary_run)(code, left, strides[0], right, strides[1], y.as<float>() + at[2], count);
    }
  });
}

void CpuBackend::select(In condition, In a, In b, Out y) {
  if (a.dtype != DType::float32) return Backend::select(condition, a, b, y);
  const auto loop = broadcast_loop(y, condition, a, b);
  loop.for_each_run(1, [&](const auto& at, int64_t count) {
    HWY_DYNAMIC_DISPATCH(select_run)
    (condition.as<uint8_t>() + at[0], a.as<float>() + at[1], b.as<float>() + at[2], loop.inner_strides(),
     y.as<float>() + at[3], count);
  });
}

}  // namespace tarn::cpu
#endif
