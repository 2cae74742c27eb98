#include "backends/support/files/checksum.hpp"

#if TARN_WITH_ZLIB
#include <zlib.h>
#endif

namespace tarn {
namespace {

uint32_t bitwise_crc(std::string_view bytes, uint32_t earlier, uint32_t reflected_polynomial) {
  uint32_t crc = ~earlier;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? reflected_polynomial : 0);
  }
  return ~crc;
}

}  // namespace

uint32_t crc32_of(std::string_view bytes, uint32_t earlier) {
#if TARN_WITH_ZLIB
  return crc32_z(earlier, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
#else
  return bitwise_crc(bytes, earlier, 0xEDB88320U);
#endif
}

uint32_t crc32c_of(std::string_view bytes) { return bitwise_crc(bytes, 0, 0x82F63B78U); }

}  // namespace tarn
