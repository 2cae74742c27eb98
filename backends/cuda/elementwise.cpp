#include "backends/core/threefry.hpp"
#include "backends/cuda/elements.hpp"

namespace tarn::cuda {
namespace {

struct Fill {
  double value;
  Elements<double> y;
  TARN_HOST_DEVICE void operator()(int64_t i) const { y.set(i, value); }
};

template <class T>
struct Convert {
  Elements<T> x;
  Elements<T> y;
  TARN_HOST_DEVICE void operator()(int64_t i) const { y.set(i, x[i]); }
};

template <class T>
struct MapOne {
  Unary code;
  Elements<T> x;
  Elements<T> y;
  TARN_HOST_DEVICE void operator()(int64_t i) const { y.set(i, evaluate(code, x[i])); }
};

template <class T>
struct MapTwo {
  Binary code;
  Offsets<2> offsets;
  Elements<T> a;
  Elements<T> b;
  Elements<T> y;
  Fault* fault;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const auto at = offsets(i);
    const T left = a[at[0]];
    const T right = b[at[1]];
    if constexpr (std::is_integral_v<T>) {
      if (divides_by_zero(code, right)) *fault = {Fault::division, left, 0};
    }
    y.set(i, evaluate(code, left, right));
  }
};

template <class Word>
struct Select {
  Offsets<3> offsets;
  const uint8_t* condition;
  const Word* a;
  const Word* b;
  Word* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const auto at = offsets(i);
    y[i] = condition[at[0]] != 0 ? a[at[1]] : b[at[2]];
  }
};

struct Draw {
  Distribution distribution;
  int64_t sample_size;
  const int64_t* key;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const WordPair bits = RandomStream(key, sample_size).bits(i);
    y[i] = distribution == Distribution::uniform ? unit_interval(bits.low) : static_cast<float>(standard_normal(bits));
  }
};

template <class... Views>
Offsets<sizeof...(Views)> broadcasting(Out y, Views... operands) {
  return {y.shape(), {broadcast_layout(operands.shape(), y.shape())...}};
}

}  // namespace

void CudaBackend::fill(double value, Out y) { launch(context_, y.size(), Fill{value, y}); }

void CudaBackend::cast(In x, Out y) {
  with_computed_type(x.dtype, [&](auto zero) { launch(context_, x.size(), Convert<decltype(zero)>{x, y}); });
}

void CudaBackend::unary(Unary code, In x, Out y) {
  with_computed_type(x.dtype, [&](auto zero) { launch(context_, x.size(), MapOne<decltype(zero)>{code, x, y}); });
}

void CudaBackend::binary(Binary code, In a, In b, Out y) {
  const Context::Session session(context_);
  with_computed_type(a.dtype, [&](auto zero) {
    launch(context_, y.size(), MapTwo<decltype(zero)>{code, broadcasting(y, a, b), a, b, y, context_.fault()});
  });
  if (!is_floating(a.dtype) && divides_by_zero(code, 0)) context_.report_faults();
}

void CudaBackend::select(In condition, In a, In b, Out y) {
  with_word(a.dtype, [&](auto zero) {
    using Word = decltype(zero);
    launch(context_, y.size(),
           Select<Word>{broadcasting(y, condition, a, b), condition.as<uint8_t>(), a.as<Word>(), b.as<Word>(),
                        y.as<Word>()});
  });
}

void CudaBackend::random(Distribution distribution, int64_t sample_size, In key, Out y) {
  if (y.dtype != DType::float32) {
    Backend::random(distribution, sample_size, key, y);
    return;
  }
  launch(context_, y.size(), Draw{distribution, sample_size, key.as<int64_t>(), y.as<float>()});
}

}  // namespace tarn::cuda
