#pragma once

// Copies between Tensor and xtensor. Only programs that include this header need xtensor.

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xarray.hpp>
#include <xtensor/core/xmath.hpp>
#else
#include <xtensor/xarray.hpp>
#include <xtensor/xmath.hpp>
#endif

#include <tarn/tensor.hpp>

#include <algorithm>

namespace tarn {

/// From any container, view or lazy expression, whatever its layout and strides.
template <class Expression>
Tensor from_xtensor(const xt::xexpression<Expression>& expression, Device device = {}) {
  using T = std::remove_cv_t<typename Expression::value_type>;
  static_assert(Element<T>, "a Tensor holds float, double, int32_t, int64_t, uint8_t or bool");
  const Expression& source = expression.derived_cast();
  constexpr auto order = xt::layout_type::row_major;
  return Tensor::generate(
      {std::vector<int64_t>(source.shape().begin(), source.shape().end()), dtype_of<T>},
      [&](void* data) {
        std::copy(source.template cbegin<order>(), source.template cend<order>(), static_cast<T*>(data));
      },
      device);
}

/// With the elements converted to T.
template <Element T = float>
xt::xarray<T, xt::layout_type::row_major> to_xtensor(const Tensor& tensor) {
  auto array = xt::xarray<T, xt::layout_type::row_major>::from_shape(tensor.shape().sizes());
  tensor.read(dtype_of<T>, array.data());
  return array;
}

}  // namespace tarn
