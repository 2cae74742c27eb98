#pragma once

#include <cstdlib>
#include <string_view>

namespace tarn::ir {

/// The mode that tests run in: a step that cannot be captured is an error, and each pass is verified.
inline bool is_capture_strict() {
  const char* setting = std::getenv("TARN_STRICT_CAPTURE");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace tarn::ir
