#pragma once

// Views to xtensor arrays and back.

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#else
#include <xtensor/xarray.hpp>
#include <xtensor/xtensor.hpp>
#endif

#include "backends/core/scalar_math.hpp"
#include "backends/reference/reference_backend.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::reference {

/// Fills `array` with the view's elements, converted to its type.
template <class Array>
Array widened(In view, Array array) {
  with_element_type(view.dtype, [&](auto zero) {
    const auto* elements = view.as<decltype(zero)>();
    std::transform(elements, elements + array.size(), array.data(),
                   convert_element<typename Array::value_type, decltype(zero)>);
  });
  return array;
}

/// A copy with the view's own shape.
template <class T = double>
xt::xarray<T> load(In view) {
  return widened(view, xt::xarray<T>::from_shape(view.shape().sizes()));
}

/// A copy with the given sizes.
template <class T = double, std::integral... Size>
xt::xtensor<T, sizeof...(Size)> load_as(In view, Size... sizes) {
  return widened(view, xt::xtensor<T, sizeof...(Size)>::from_shape({static_cast<size_t>(sizes)...}));
}

template <std::integral... Size>
xt::xtensor<double, sizeof...(Size)> zeros(Size... sizes) {
  return xt::xtensor<double, sizeof...(Size)>({static_cast<size_t>(sizes)...}, 0.0);
}

template <class T>
void store_elements(const T* values, size_t count, Out view) {
  with_element_type(view.dtype, [&](auto zero) {
    std::transform(values, values + count, view.as<decltype(zero)>(), convert_element<decltype(zero), T>);
  });
}

/// Writes an expression's elements in row-major order.
template <class Expression>
void store(const Expression& expression, Out view) {
  const auto& values = xt::eval(expression);
  store_elements(values.data(), values.size(), view);
}

/// Calls `function` with a zero of the type that `dtype` is computed in.
template <class Function>
void with_wide_type(DType dtype, Function function) {
  if (is_floating(dtype)) {
    function(double{});
  } else {
    function(int64_t{});
  }
}

}  // namespace tarn::reference
