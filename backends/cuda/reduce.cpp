#include "backends/cuda/elements.hpp"
#include "backends/cuda/fold.hpp"

namespace tarn::cuda {
namespace {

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
struct Reduce {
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

/// A row's largest logit, and the sum of exp(logit - largest).
struct Normalizer {
  struct Total {
    float largest;
    float sum;
  };
  struct Terms {
    const float* row;
    TARN_HOST_DEVICE Total operator()(int64_t j) const { return {row[j], 1}; }
  };
  const float* x;
  int64_t size;
  Total* totals;

  TARN_HOST_DEVICE static Total none() { return {-INFINITY, 0}; }
  TARN_HOST_DEVICE static Total join(const Total& a, const Total& b) {
    const float largest = evaluate(Binary::maximum, a.largest, b.largest);
    if (largest == -INFINITY) return none();
    return {largest, a.sum * std::exp(a.largest - largest) + b.sum * std::exp(b.largest - largest)};
  }
  TARN_HOST_DEVICE Terms terms(int64_t row) const { return {x + row * size}; }
  TARN_HOST_DEVICE void finish(int64_t row, const Total& total) const { totals[row] = total; }
};

struct DivideByTotal {
  bool take_log;
  Divisor size;
  const float* x;
  const Normalizer::Total* totals;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    int64_t row = i;
    size.divmod(row);
    const float shifted = x[i] - totals[row].largest;
    y[i] = take_log ? shifted - std::log(totals[row].sum) : std::exp(shifted) / totals[row].sum;
  }
};

FoldShape fold_along_middle(AxisSplit split) { return {split.outer * split.inner, split.size, split.inner}; }

}  // namespace

void CudaBackend::reduce(Reduction code, AxisSplit split, In x, Out y) {
  with_computed_type(x.dtype, [&](auto zero) {
    launch_fold(context_, fold_along_middle(split), Reduce<decltype(zero)>{{x, split.size, split.inner}, code, y});
  });
}

void CudaBackend::arg_reduce(Reduction code, AxisSplit split, In x, Out y) {
  with_computed_type(x.dtype, [&](auto zero) {
    launch_fold(context_, fold_along_middle(split),
                FindExtreme<decltype(zero)>{{x, split.size, split.inner}, code, y.as<int64_t>()});
  });
}

void CudaBackend::softmax(bool take_log, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::softmax(take_log, x, y);
    return;
  }
  const Context::Session session(context_);
  const int64_t size = x.shape()[-1];
  const int64_t rows = x.size() / size;
  auto* totals =
      static_cast<Normalizer::Total*>(context_.workspace({rows * static_cast<int64_t>(sizeof(Normalizer::Total))})[0]);
  launch_fold(context_, {rows, size, 1}, Normalizer{x.as<float>(), size, totals}, false);
  launch(context_, x.size(), DivideByTotal{take_log, size, x.as<float>(), totals, y.as<float>()});
}

}  // namespace tarn::cuda
