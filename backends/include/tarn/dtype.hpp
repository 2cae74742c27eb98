#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tarn {

using std::int64_t;

/// Element types, ordered so that mixing two gives the later one.
enum class DType { boolean, uint8, int32, int64, float32, float64 };

/// The bytes of one element.
int64_t size_of(DType dtype);
std::string_view to_string(DType dtype);
/// The type with a NumPy name such as "float32" or "bool".
DType dtype_named(std::string_view name);

constexpr bool is_floating(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, std::uint8_t> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, float> || std::same_as<T, double>;

template <Element T>
constexpr DType dtype_of = std::same_as<T, bool>           ? DType::boolean
                           : std::same_as<T, std::uint8_t> ? DType::uint8
                           : std::same_as<T, std::int32_t> ? DType::int32
                           : std::same_as<T, std::int64_t> ? DType::int64
                           : std::same_as<T, float>        ? DType::float32
                                                           : DType::float64;

/// Calls `function` with a zero of the C++ type that `dtype` stands for.
template <class Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::boolean: return function(bool{});
    case DType::uint8: return function(std::uint8_t{});
    case DType::int32: return function(std::int32_t{});
    case DType::int64: return function(std::int64_t{});
    case DType::float32: return function(float{});
    default: return function(double{});
  }
}

}  // namespace tarn
