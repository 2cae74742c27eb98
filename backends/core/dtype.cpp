#include <tarn/dtype.hpp>

#include <array>

#include "backends/support/fail.hpp"

namespace tarn {
namespace {

constexpr std::array<std::string_view, 6> dtype_names{"bool", "uint8", "int32", "int64", "float32", "float64"};

}  // namespace

int64_t size_of(DType dtype) {
  return with_element_type(dtype, [](auto zero) { return static_cast<int64_t>(sizeof(zero)); });
}

std::string_view to_string(DType dtype) { return dtype_names.at(static_cast<size_t>(dtype)); }

DType dtype_named(std::string_view name) {
  for (size_t i = 0; i < dtype_names.size(); ++i) {
    if (dtype_names[i] == name) return static_cast<DType>(i);
  }
  fail("unknown dtype '{}'; expected float32, float64, int32, int64, uint8 or bool", name);
}

}  // namespace tarn
