// Neighbouring elements that a thread loads and stores at once. Four floats make one 16-byte access.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/kernels/block.hpp"

namespace tarn::cuda {

inline constexpr int wide_lanes = 4;

template <class T, int Lanes>
struct alignas(Lanes * sizeof(T)) Pack {
  T lanes[Lanes];

  TARN_HOST_DEVICE T& operator[](int lane) { return lanes[lane]; }
  TARN_HOST_DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};
template <int Lanes>
using Floats = Pack<float, Lanes>;

/// The address must be a multiple of the pack's size. That of any tensor's first element is.
template <int Lanes, class T>
TARN_HOST_DEVICE Pack<T, Lanes> load(const T* address) {
  return *reinterpret_cast<const Pack<T, Lanes>*>(address);
}
template <int Lanes, class T>
TARN_HOST_DEVICE void store(const Pack<T, Lanes>& values, T* address) {
  *reinterpret_cast<Pack<T, Lanes>*>(address) = values;
}

/// {of_lane(0), of_lane(1), ...}.
template <int Lanes, class Function>
TARN_HOST_DEVICE auto each_lane(const Function& of_lane) {
  Pack<decltype(of_lane(0)), Lanes> result;
  TARN_UNROLL
  for (int lane = 0; lane < Lanes; ++lane) result[lane] = of_lane(lane);
  return result;
}

template <int Lanes>
TARN_HOST_DEVICE Floats<Lanes> splat(float value) {
  return each_lane<Lanes>([value](int /*lane*/) { return value; });
}
template <int Lanes>
TARN_HOST_DEVICE Floats<Lanes> operator+(const Floats<Lanes>& a, const Floats<Lanes>& b) {
  return each_lane<Lanes>([&](int lane) { return a[lane] + b[lane]; });
}
template <int Lanes>
TARN_HOST_DEVICE Floats<Lanes> operator-(const Floats<Lanes>& a, const Floats<Lanes>& b) {
  return each_lane<Lanes>([&](int lane) { return a[lane] - b[lane]; });
}
template <int Lanes>
TARN_HOST_DEVICE Floats<Lanes> operator*(const Floats<Lanes>& a, const Floats<Lanes>& b) {
  return each_lane<Lanes>([&](int lane) { return a[lane] * b[lane]; });
}
template <int Lanes>
TARN_HOST_DEVICE Floats<Lanes> operator*(const Floats<Lanes>& a, float b) {
  return a * splat<Lanes>(b);
}

/// ReLU, which keeps NaN.
template <int Lanes>
TARN_HOST_DEVICE Floats<Lanes> rectified(const Floats<Lanes>& x) {
  return each_lane<Lanes>([&](int lane) { return x[lane] < 0 ? 0 : x[lane]; });
}

template <int Lanes>
TARN_HOST_DEVICE float sum_of_lanes(const Floats<Lanes>& x) {
  float sum = x[0];
  TARN_UNROLL
  for (int lane = 1; lane < Lanes; ++lane) sum += x[lane];
  return sum;
}

/// The four floats from `column` on in a row of `size`, with zeros past its end. Rows lie end to end.
TARN_HOST_DEVICE inline Floats<wide_lanes> load_within(const float* row, int64_t column, int64_t size) {
  if (size % wide_lanes == 0 && column < size) return load<wide_lanes>(row + column);
  return each_lane<wide_lanes>([&](int lane) { return column + lane < size ? row[column + lane] : 0; });
}
TARN_HOST_DEVICE inline void store_within(const Floats<wide_lanes>& values, float* row, int64_t column, int64_t size) {
  if (size % wide_lanes == 0 && column < size) {
    store(values, row + column);
    return;
  }
  TARN_UNROLL
  for (int lane = 0; lane < wide_lanes; ++lane) {
    if (column + lane < size) row[column + lane] = values[lane];
  }
}

/// Calls function.operator()<Lanes>(), with four lanes if they divide `run`, and otherwise with one.
template <class Function>
void with_lanes(int64_t run, const Function& function) {
  if (run % wide_lanes == 0) {
    function.template operator()<wide_lanes>();
  } else {
    function.template operator()<1>();
  }
}

}  // namespace tarn::cuda
