#include "framework/data/arrays/raw_array.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn {

/// A half has a sign bit, 5 bits of exponent with a bias of 15, and 10 bits of fraction.
float from_half(uint16_t bits) {
  constexpr int fraction_bits = 10;
  constexpr int bias = 15;
  constexpr int top_exponent = 31;
  constexpr int leading_one = 1 << fraction_bits;
  const int exponent = bits >> fraction_bits & top_exponent;
  const auto fraction = static_cast<float>(bits % leading_one);
  float magnitude = 0;
  if (exponent == 0) {
    magnitude = std::ldexp(fraction, 1 - bias - fraction_bits);
  } else if (exponent < top_exponent) {
    magnitude = std::ldexp(fraction + leading_one, exponent - bias - fraction_bits);
  } else {
    magnitude = fraction == 0 ? INFINITY : NAN;
  }
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

namespace {

template <class Stored, class Held, class Convert>
Tensor read_as(InputFile& file, const Shape& shape, bool is_big_endian, Convert convert) {
  const std::string what = fmt::format("an array of shape {}", shape);
  const int64_t count = shape.size();
  const int64_t bytes = checked_multiply(count, sizeof(Stored));

  const auto fill = [&](void* data) {
    file.read(data, bytes, what);
    // In place, from the end, because held elements are at least as wide as stored ones.
    const bool swaps = is_big_endian != (std::endian::native == std::endian::big);
    const bool needs_conversion = !std::is_same_v<Stored, Held> || (swaps && sizeof(Stored) > 1);
    if (!needs_conversion) return;
    for (int64_t i = count - 1; i >= 0; --i) {
      char* place = static_cast<char*>(data) + i * sizeof(Stored);
      if (swaps) std::reverse(place, place + sizeof(Stored));
      Stored stored{};
      std::memcpy(&stored, place, sizeof(Stored));
      const Held held = convert(stored);
      std::memcpy(static_cast<Held*>(data) + i, &held, sizeof(Held));
    }
  };
  return Tensor::generate({shape, dtype_of<Held>}, fill, Device::host());
}

template <class Stored, class Held = Stored>
Tensor read_as(InputFile& file, const Shape& shape, bool is_big_endian) {
  return read_as<Stored, Held>(file, shape, is_big_endian, [](Stored value) {
    if constexpr (std::is_same_v<Stored, uint64_t>) {
      if (value > INT64_MAX) fail("the uint64 value {} does not fit int64", value);
    }
    return static_cast<Held>(value);
  });
}

Tensor read_elements(InputFile& file, const Shape& shape, StoredType type) {
  const std::string code = type.kind + std::to_string(type.bytes);
  const bool big = type.is_big_endian;
  if (code == "b1") return read_as<uint8_t, bool>(file, shape, big);
  if (code == "u1") return read_as<uint8_t>(file, shape, big);
  if (code == "u2") return read_as<uint16_t, int32_t>(file, shape, big);
  if (code == "u4") return read_as<uint32_t, int64_t>(file, shape, big);
  if (code == "u8") return read_as<uint64_t, int64_t>(file, shape, big);
  if (code == "i1") return read_as<int8_t, int32_t>(file, shape, big);
  if (code == "i2") return read_as<int16_t, int32_t>(file, shape, big);
  if (code == "i4") return read_as<int32_t>(file, shape, big);
  if (code == "i8") return read_as<int64_t>(file, shape, big);
  if (code == "f2") return read_as<uint16_t, float>(file, shape, big, from_half);
  if (code == "f4") return read_as<float>(file, shape, big);
  if (code == "f8") return read_as<double>(file, shape, big);
  fail("the element type '{}' is not supported; expected bools, integers or floats of up to 8 bytes", code);
}

}  // namespace

Rows read_array(InputFile& file, const Shape& shape, StoredType type, const DataOptions& options) {
  const std::string what = fmt::format("an array of shape {}", shape);
  const DType dtype = read_elements(file, {0}, type).dtype();
  file.expect_room(checked_multiply(shape.size(), type.bytes), what);
  const int64_t bytes = checked_multiply(shape.size(), size_of(dtype));
  const bool has_rows = shape.rank() > 0 && bytes > 0;
  const bool is_large = has_rows && bytes > options.memory_bytes;
  const bool is_as_held = type.bytes == size_of(dtype) && (type.bytes == 1 || !type.is_big_endian) &&
                          dtype != DType::boolean && (type.kind != 'u' || type.bytes == 1);
  // Labels are small, and can be checked before training only if they are in memory.
  constexpr int64_t label_bytes = sizeof(int64_t);
  const bool stays_on_disk = is_large || (has_rows && options.prefers_disk && bytes / shape[0] > label_bytes);
  if (stays_on_disk && is_as_held && !file.plain_path().empty()) {
    return {{shape, dtype}, file.plain_path(), file.position()};
  }
  if (!is_large) {
    Tensor whole = read_elements(file, shape, type);
    file.expect_end(what);
    return whole;
  }
  RowWriter writer({shape.from(1), dtype}, options.memory_bytes, shape[0]);
  constexpr int64_t chunk_bytes = 1 << 20;
  const int64_t chunk_rows = std::max<int64_t>(1, chunk_bytes / (bytes / shape[0]));
  for (int64_t done = 0; done < shape[0]; done += chunk_rows) {
    const Tensor rows = read_elements(file, shape.with(0, std::min(chunk_rows, shape[0] - done)), type);
    writer.append(TensorData::of(rows).values().data(), rows.shape()[0]);
  }
  file.expect_end(what);
  return writer.finish();
}

}  // namespace tarn
