#pragma once

#include <string>

namespace tarn::c99 {

/// The macros and small functions that `code` uses, as C.
std::string helpers_for(const std::string& code);

}  // namespace tarn::c99
