// Elementwise kernels for one op on any type. A captured step has its large float32 ops fused into expressions instead.
#pragma once

#include "backends/core/threefry.hpp"
#include "backends/cuda/kernels/elements.hpp"

namespace tarn::cuda {

struct SetAll {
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

template <class T, int MostAxes>
struct MapTwo {
  Binary code;
  Offsets<2, MostAxes> offsets;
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

template <class Word, int MostAxes>
struct Choose {
  Offsets<3, MostAxes> offsets;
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

}  // namespace tarn::cuda
