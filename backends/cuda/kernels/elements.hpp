// Reaching the elements of operands of any type and layout.
#pragma once

#include <tarn/error.hpp>

#include "backends/core/scalar_math.hpp"
#include "backends/core/strided_loop.hpp"
#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {

/// Elements as T. For double and int64_t the stored type is looked up at run time, which keeps the kernels few.
template <class T>
struct Elements {
  void* data;
  DType dtype;

  template <class Void>
  Elements(BasicView<Void> view) : data(const_cast<void*>(static_cast<const void*>(view.data))), dtype(view.dtype) {}

  TARN_HOST_DEVICE T operator[](int64_t i) const {
    if constexpr (std::is_same_v<T, float>) return static_cast<const float*>(data)[i];
    switch (dtype) {
      case DType::boolean:
      case DType::uint8: return static_cast<const uint8_t*>(data)[i];
      case DType::int32: return static_cast<const int32_t*>(data)[i];
      case DType::int64: return static_cast<T>(static_cast<const int64_t*>(data)[i]);
      case DType::float32: return static_cast<T>(static_cast<const float*>(data)[i]);
      case DType::float64: break;
    }
    return static_cast<T>(static_cast<const double*>(data)[i]);
  }

  TARN_HOST_DEVICE void set(int64_t i, T value) const {
    switch (dtype) {
      case DType::float32: static_cast<float*>(data)[i] = static_cast<float>(value); break;
      case DType::boolean: static_cast<bool*>(data)[i] = value != 0; break;
      case DType::uint8: static_cast<uint8_t*>(data)[i] = convert_element<uint8_t>(value); break;
      case DType::int32: static_cast<int32_t*>(data)[i] = convert_element<int32_t>(value); break;
      case DType::int64: static_cast<int64_t*>(data)[i] = convert_element<int64_t>(value); break;
      case DType::float64: static_cast<double*>(data)[i] = static_cast<double>(value); break;
    }
  }
};

/// Calls `function` with a zero of the type that `dtype` is computed in.
template <class Function>
void with_computed_type(DType dtype, const Function& function) {
  if (dtype == DType::float32) {
    function(float{});
  } else if (dtype == DType::float64) {
    function(double{});
  } else {
    function(int64_t{});
  }
}

/// The same for kernels that only move elements.
template <class Function>
void with_word(DType dtype, const Function& function) {
  if (size_of(dtype) == sizeof(uint32_t)) {
    function(uint32_t{});
  } else if (size_of(dtype) == sizeof(uint64_t)) {
    function(uint64_t{});
  } else {
    function(uint8_t{});
  }
}

/// The most axes, once neighbours are merged, that a kernel takes.
inline constexpr int most_strided_axes = 10;

/// From an element's number in a block to its place in each of N layouts.
template <size_t N, int MostAxes>
class Offsets {
 public:
  explicit Offsets(const StridedLoop<N>& loop) : rank_(static_cast<int>(loop.axes.size())), origin_(loop.origin) {
    if (rank_ > MostAxes) {
      throw Error("the CUDA backend takes at most " + std::to_string(MostAxes) + " axes that cannot be merged, got " +
                  std::to_string(rank_));
    }
    for (int axis = 0; axis < rank_; ++axis) {
      sizes_[axis] = loop.axes[axis].size;
      strides_[axis] = loop.axes[axis].strides;
    }
  }

  TARN_HOST_DEVICE std::array<int64_t, N> operator()(int64_t element) const {
    std::array<int64_t, N> at = origin_;
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      const int64_t position = axis > 0 ? sizes_[axis].divmod(element) : element;
      for (size_t n = 0; n < N; ++n) at[n] += position * strides_[axis][n];
    }
    return at;
  }

 private:
  int rank_;
  std::array<int64_t, N> origin_;
  std::array<Divisor, MostAxes> sizes_{};
  std::array<std::array<int64_t, N>, MostAxes> strides_{};
};

}  // namespace tarn::cuda
