// Functions of several arguments, with broadcasting.

#include "backends/core/scalar_math.hpp"
#include "backends/core/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Calls work(element) with element(i) reading a dense run or a broadcast value, so that each case gets its own loop.
template <class T, class Work>
HWY_INLINE void with_elements(const T* x, int64_t stride, const Work& work) {
  if (stride != 0) {
    work([x](int64_t i) { return x[i]; });
    return;
  }
  work([value = *x](int64_t /*i*/) { return value; });
}

template <class Work>
HWY_INLINE void with_vectors(const float* x, int64_t stride, const Work& work) {
  if (stride != 0) {
    work([x](int64_t i) { return load(x + i); });
    return;
  }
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
    case Binary::add: run([](Vec p, Vec q) { return p + q; }); break;
    case Binary::subtract: run([](Vec p, Vec q) { return p - q; }); break;
    case Binary::multiply: run([](Vec p, Vec q) { return p * q; }); break;
    case Binary::divide: run([](Vec p, Vec q) { return p / q; }); break;
    case Binary::maximum: run([](Vec p, Vec q) { return maximum(p, q); }); break;
    case Binary::minimum: run([](Vec p, Vec q) { return minimum(p, q); }); break;
    case Binary::keep_where_positive: run([](Vec p, Vec q) { return hn::IfThenElseZero(hn::Gt(q, zero()), p); }); break;
    case Binary::floor_divide:
    case Binary::mod:
    case Binary::power:
      for (int64_t i = 0; i < count; ++i) {
        y[i] = static_cast<float>(evaluate(code, double{a[i * a_stride]}, double{b[i * b_stride]}));
      }
      break;
    case Binary::equal:
    case Binary::not_equal:
    case Binary::less:
    case Binary::less_equal: fail("binary_run was given a comparison");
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
    case Binary::equal: run([](float p, float q) { return p == q; }); break;
    case Binary::not_equal: run([](float p, float q) { return p != q; }); break;
    case Binary::less: run([](float p, float q) { return p < q; }); break;
    case Binary::less_equal: run([](float p, float q) { return p <= q; }); break;
    case Binary::add:
    case Binary::subtract:
    case Binary::multiply:
    case Binary::divide:
    case Binary::floor_divide:
    case Binary::mod:
    case Binary::power:
    case Binary::maximum:
    case Binary::minimum:
    case Binary::keep_where_positive: fail("compare_run was given a function that is no comparison");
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

/// Rows this short, such as the colours of a pixel, are joined into long runs, or each would cost a call.
constexpr int64_t widest_short_row = 8;
constexpr int64_t joined_rows = 128;

/// `rows` short rows as one dense run. Unless they are that already, they are copied into `spare`.
const float* joined(const float* x, int64_t row_stride, int64_t stride, int64_t rows, int64_t width, float* spare) {
  if (row_stride == width && stride == 1) return x;
  for (int64_t column = 0; column < width; ++column) {
    for (int64_t row = 0; row < rows; ++row) spare[row * width + column] = x[row * row_stride + column * stride];
  }
  return spare;
}

}  // namespace

void CpuBackend::binary(Binary code, In a, In b, Out y) {
  if (a.dtype != DType::float32) {
    Backend::binary(code, a, b, y);
    return;
  }
  const auto run = [&](const float* p, int64_t p_stride, const float* q, int64_t q_stride, int64_t at, int64_t count) {
    if (is_comparison(code)) {
      HWY_DYNAMIC_DISPATCH(compare_run)(code, p, p_stride, q, q_stride, y.as<uint8_t>() + at, count);
    } else {
      HWY_DYNAMIC_DISPATCH(binary_run)(code, p, p_stride, q, q_stride, y.as<float>() + at, count);
    }
  };
  auto loop = broadcast_loop(y, a, b);
  const auto inner = loop.axes.back();
  if (loop.axes.size() == 1 || inner.size > widest_short_row) {
    loop.for_each_run(1, [&](const auto& at, int64_t count) {
      run(a.as<float>() + at[0], inner.strides[0], b.as<float>() + at[1], inner.strides[1], at[2], count);
    });
    return;
  }
  loop.axes.pop_back();
  loop.for_each_run(inner.size, [&](const auto& at, int64_t count) {
    float spares[2][joined_rows * widest_short_row + readable_slack / sizeof(float)];
    for (int64_t first = 0; first < count; first += joined_rows) {
      const int64_t rows = std::min(joined_rows, count - first);
      const auto operand = [&](In x, int n) {
        const int64_t row_stride = loop.inner_strides()[n];
        return joined(x.as<float>() + at[n] + first * row_stride, row_stride, inner.strides[n], rows, inner.size,
                      spares[n]);
      };
      run(operand(a, 0), 1, operand(b, 1), 1, at[2] + first * inner.size, rows * inner.size);
    }
  });
}

void CpuBackend::select(In condition, In a, In b, Out y) {
  if (a.dtype != DType::float32) {
    Backend::select(condition, a, b, y);
    return;
  }
  const auto loop = broadcast_loop(y, condition, a, b);
  loop.for_each_run(1, [&](const auto& at, int64_t count) {
    HWY_DYNAMIC_DISPATCH(select_run)
    (condition.as<uint8_t>() + at[0], a.as<float>() + at[1], b.as<float>() + at[2], loop.inner_strides(),
     y.as<float>() + at[3], count);
  });
}

}  // namespace tarn::cpu
#endif
