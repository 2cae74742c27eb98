// Reductions along one axis, for any type.
#pragma once

#include "backends/cuda/kernels/elements.hpp"
#include "backends/cuda/kernels/fold.hpp"

namespace tarn::cuda {

/// The lines along the middle axis of a split.
template <class T>
struct Lines {
  Elements<T> x;
  int64_t size;
  Divisor inner;

  struct Line {
    Elements<T> x;
    int64_t first;
    int64_t step;
    TARN_HOST_DEVICE T operator()(int64_t j) const { return x[first + j * step]; }
  };

  TARN_HOST_DEVICE Line line(int64_t outer) const {
    const int64_t i = inner.divmod(outer);
    return {x, outer * size * inner.value() + i, inner.value()};
  }
};

template <class T>
struct ReduceLines {
  using Total = T;
  Lines<T> lines;
  Reduction code;
  Elements<T> y;

  TARN_HOST_DEVICE T none() const {
    constexpr T highest = std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();
    constexpr T lowest = std::is_integral_v<T> ? std::numeric_limits<T>::min() : -highest;
    return code == Reduction::sum ? 0 : code == Reduction::product ? 1 : code == Reduction::min ? highest : lowest;
  }
  TARN_HOST_DEVICE T join(T a, T b) const {
    if (code == Reduction::sum) return evaluate(Binary::add, a, b);
    if (code == Reduction::product) return evaluate(Binary::multiply, a, b);
    return beats(code, b, a) ? b : a;
  }
  TARN_HOST_DEVICE auto terms(int64_t result) const { return lines.line(result); }
  TARN_HOST_DEVICE void finish(int64_t result, T total) const { y.set(result, total); }
};

template <class T>
struct FindExtreme {
  struct Total {
    T value;
    int64_t index;
  };
  struct Terms {
    typename Lines<T>::Line line;
    TARN_HOST_DEVICE Total operator()(int64_t j) const { return {line(j), j}; }
  };
  Lines<T> lines;
  Reduction code;
  int64_t* y;

  TARN_HOST_DEVICE static Total none() { return {0, -1}; }
  TARN_HOST_DEVICE Total join(const Total& a, const Total& b) const {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    return beats(code, b.value, a.value) || (!beats(code, a.value, b.value) && b.index < a.index) ? b : a;
  }
  TARN_HOST_DEVICE Terms terms(int64_t result) const { return {lines.line(result)}; }
  TARN_HOST_DEVICE void finish(int64_t result, const Total& total) const { y[result] = total.index; }
};

/// y[j] = the sum over i of x[i, j]. It leaves the workspace alone, so x may lie there.
void sum_rows(Context& context, int64_t rows, int64_t columns, const float* x, float* y);

}  // namespace tarn::cuda
