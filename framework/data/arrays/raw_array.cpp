#include "framework/data/arrays/raw_array.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn {
float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float magnitude = exponent == 0   ? std::ldexp(fraction, -24)
                          : exponent < 31 ? std::ldexp(fraction + 1024, exponent - 25)
                          : fraction == 0 ? INFINITY
                                          : NAN;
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
    for (int64_t i = count - 1; i >= 0 && (!std::is_same_v<Stored, Held> || (swaps && sizeof(Stored) > 1)); --i) {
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
  fail("its element type '{}' is not supported; expected bools, integers or floats of up to 8 bytes", code);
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
  if ((is_large || (has_rows && options.prefers_disk && bytes / shape[0] > 8)) && is_as_held &&
      !file.plain_path().empty()) {
    return {{shape, dtype}, file.plain_path(), file.position()};
  }
  if (!is_large) {
    Tensor whole = read_elements(file, shape, type);
    file.expect_end(what);
    return whole;
  }
  RowWriter writer({shape.from(1), dtype}, options.memory_bytes, shape[0]);
  const int64_t piece = std::max<int64_t>(1, (int64_t{1} << 20) / (bytes / shape[0]));
  for (int64_t done = 0; done < shape[0]; done += piece) {
    const Tensor rows = read_elements(file, shape.with(0, std::min(piece, shape[0] - done)), type);
    writer.append(TensorData::of(rows).values().data(), rows.shape()[0]);
  }
  file.expect_end(what);
  return writer.finish();
}

}  // namespace tarn
