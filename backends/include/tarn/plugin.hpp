// A backend in a shared library of its own, which links `tarn::plugin` and ends with TARN_BACKEND_PLUGIN.
#pragma once

#include <tarn/backend.hpp>
#include <tarn/error.hpp>

namespace tarn {

/// Rises with each change to Backend or to the types in its functions. A library built for another is refused.
inline constexpr int plugin_interface_version = 2;

}  // namespace tarn

/// `make` takes the number after the colon of a device name, or 0, and gives a std::unique_ptr to the backend.
// NOLINTBEGIN(bugprone-macro-parentheses): it defines functions.
#define TARN_BACKEND_PLUGIN(make)                                                                 \
  extern "C" __attribute__((visibility("default"))) int tarn_plugin_version() {                   \
    return tarn::plugin_interface_version;                                                        \
  }                                                                                               \
  extern "C" __attribute__((visibility("default"))) tarn::Backend* tarn_make_backend(int index) { \
    return (make)(index).release();                                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)
