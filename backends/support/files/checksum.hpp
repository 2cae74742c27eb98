#pragma once

#include <cstdint>
#include <string_view>

namespace tarn {

/// The CRC-32 of zip and PNG, which goes on from that of the bytes before.
uint32_t crc32_of(std::string_view bytes, uint32_t earlier = 0);
/// Castagnoli's.
uint32_t crc32c_of(std::string_view bytes);

}  // namespace tarn
