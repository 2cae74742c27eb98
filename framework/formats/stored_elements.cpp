#include "framework/formats/stored_elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/support/arithmetic.hpp"
#include "framework/data/arrays/raw_array.hpp"

namespace tarn {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int half_mantissa_bits = 10;
constexpr int half_exponent_bias = 15;
constexpr uint16_t half_infinity = 0x7C00;
constexpr uint16_t half_sign = 0x8000;
constexpr int bfloat16_shift = 16;

template <class Stored, class Convert = std::identity>
Tensor converted_elements(const Shape& shape, std::string_view bytes, Convert convert = {}) {
  using Wide = std::decay_t<std::invoke_result_t<Convert, Stored>>;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) fail("a size is negative");
  const int64_t count = shape.size();
  if (checked_multiply(count, sizeof(Stored)) != std::ssize(bytes)) {
    fail("the shape {} needs {} bytes, but {} are stored", shape, count * sizeof(Stored), bytes.size());
  }
  const auto fill = [&](void* data) {
    for (int64_t i = 0; i < count; ++i) {
      Stored element{};
      std::memcpy(&element, bytes.data() + i * sizeof(Stored), sizeof(Stored));
      static_cast<Wide*>(data)[i] = convert(element);
    }
  };
  return Tensor::generate({shape, dtype_of<Wide>}, fill, Device::host());
}

}  // namespace

Tensor stored_tensor(ElementType type, const Shape& shape, std::string_view bytes) {
  const auto as_int32 = [](int32_t value) { return value; };
  switch (type) {
    case ElementType::boolean: return converted_elements<uint8_t>(shape, bytes, [](uint8_t byte) { return byte != 0; });
    case ElementType::uint8: return converted_elements<uint8_t>(shape, bytes);
    case ElementType::int8: return converted_elements<int8_t>(shape, bytes, as_int32);
    case ElementType::int16: return converted_elements<int16_t>(shape, bytes, as_int32);
    case ElementType::int32: return converted_elements<int32_t>(shape, bytes);
    case ElementType::int64: return converted_elements<int64_t>(shape, bytes);
    case ElementType::float16: return converted_elements<uint16_t>(shape, bytes, from_half);
    case ElementType::bfloat16:
      return converted_elements<uint16_t>(shape, bytes,
                                          [](uint32_t bits) { return std::bit_cast<float>(bits << bfloat16_shift); });
    case ElementType::float32: return converted_elements<float>(shape, bytes);
    case ElementType::float64: return converted_elements<double>(shape, bytes);
  }
  fail_for_enumerator(type);
}

uint16_t to_half(float value) {
  constexpr float overflow = 65520;  // Halfway from the largest half to the next power of two.
  const int sign = std::signbit(value) ? half_sign : 0;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return half_infinity | 1 << (half_mantissa_bits - 1);
  if (magnitude >= overflow) return sign | half_infinity;
  const int exponent = std::max(std::ilogb(magnitude), 1 - half_exponent_bias);
  // The mantissa includes its implicit one, which adds 1 to the exponent's field, and a carry from rounding 1 more.
  const auto mantissa = static_cast<int>(std::nearbyint(std::ldexp(magnitude, half_mantissa_bits - exponent)));
  return sign | (((exponent + half_exponent_bias - 1) << half_mantissa_bits) + mantissa);
}

uint16_t to_bfloat16(float value) {
  constexpr uint32_t below_half = (1 << (bfloat16_shift - 1)) - 1;
  const auto bits = std::bit_cast<uint32_t>(std::isnan(value) ? NAN : value);
  return (bits + below_half + (bits >> bfloat16_shift & 1)) >> bfloat16_shift;
}

}  // namespace tarn
