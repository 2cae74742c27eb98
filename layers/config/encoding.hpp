#pragma once

#include <string>

namespace tarn {

/// The bytes as they are if they are UTF-8, and otherwise read as Windows-1252.
std::string as_utf8(std::string_view bytes);
std::string utf16_as_utf8(std::string_view bytes, bool is_big_endian);

}  // namespace tarn
