#pragma once

#include <cstdint>

namespace tarn {

/// In an archive's metadata. It rises whenever an older tarn would misread a newer file.
inline constexpr const char* format_version_key = "tarn_format_version";
inline constexpr int64_t format_version = 1;

}  // namespace tarn
