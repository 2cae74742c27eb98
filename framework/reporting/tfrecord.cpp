#include "framework/reporting/tfrecord.hpp"

#include <bit>

#include "backends/support/files/files.hpp"

namespace tarn {
namespace {

uint32_t crc32c(std::string_view bytes) {
  constexpr uint32_t reflected_polynomial = 0x82F63B78U;
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? reflected_polynomial : 0);
  }
  return ~crc;
}

/// The format rotates and offsets each checksum.
std::string with_masked_checksum(std::string_view bytes) {
  constexpr int rotation = 15;
  constexpr uint32_t offset = 0xA282EAD8U;
  return std::string(bytes) + little_endian(std::rotr(crc32c(bytes), rotation) + offset, 4);
}

}  // namespace

std::string tfrecord(std::string_view message) {
  return with_masked_checksum(little_endian(message.size(), 8)) + with_masked_checksum(message);
}

}  // namespace tarn
