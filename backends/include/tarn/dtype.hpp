#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tarn {

using std::int64_t;

/// The type of a tensor's elements.
enum class DType { boolean, uint8, int32, int64, float32, float64 };

/// How a device multiplies float32 numbers in convolutions and matrix products. Sums are in float32 either way.
enum class MatmulPrecision {
  float32,
  tf32  ///< Tensor cores may first round each factor to 10 bits of fraction, which is an error of up to 1 in 2,048.
};

/// All that tarn knows of one type.
struct DTypeInfo {
  DType dtype;
  std::string_view name;  ///< As in NumPy.
  int64_t bytes;
  bool is_floating;
  int promotion_rank;  ///< Mixing two types gives the one of the higher rank.
};

/// In the order of DType.
inline constexpr std::array<DTypeInfo, 6> dtype_table{{
    {DType::boolean, "bool", 1, false, 0},
    {DType::uint8, "uint8", 1, false, 1},
    {DType::int32, "int32", 4, false, 2},
    {DType::int64, "int64", 8, false, 3},
    {DType::float32, "float32", 4, true, 4},
    {DType::float64, "float64", 8, true, 5},
}};

constexpr const DTypeInfo& dtype_info(DType dtype) { return dtype_table.at(static_cast<size_t>(dtype)); }

/// The bytes of one element.
inline int64_t size_of(DType dtype) { return dtype_info(dtype).bytes; }
/// The NumPy name, such as "float32".
inline std::string_view to_string(DType dtype) { return dtype_info(dtype).name; }
/// The type with a NumPy name such as "float32" or "bool".
DType dtype_named(std::string_view name);

/// Whether the type is float32 or float64.
constexpr bool is_floating(DType dtype) { return dtype_info(dtype).is_floating; }

/// The type in which an op on these two computes. As in Keras, an integer with a float gives that float.
constexpr DType promote_types(DType a, DType b) {
  return dtype_info(a).promotion_rank >= dtype_info(b).promotion_rank ? a : b;
}

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, std::uint8_t> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, float> || std::same_as<T, double>;

/// The DType of a C++ type: `dtype_of<float>` is `DType::float32`.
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
    case DType::float64: break;
  }
  return function(double{});
}

}  // namespace tarn
