#include "framework/reporting/tfrecord.hpp"

#include <bit>

#include "backends/support/files/checksum.hpp"
#include "backends/support/files/files.hpp"

namespace tarn {
namespace {

/// The format rotates and offsets each checksum.
std::string with_masked_checksum(std::string_view bytes) {
  constexpr int rotation = 15;
  constexpr uint32_t offset = 0xA282EAD8U;
  return std::string(bytes) + little_endian(std::rotr(crc32c_of(bytes), rotation) + offset, 4);
}

}  // namespace

std::string tfrecord(std::string_view message) {
  return with_masked_checksum(little_endian(message.size(), 8)) + with_masked_checksum(message);
}

}  // namespace tarn
