#pragma once

#include <tarn/backend.hpp>

#include <memory>

namespace tarn {

/// The backend of `Device::host()`. backends/cpu defines this, and it is all that the rest of tarn knows of that
/// folder.
std::unique_ptr<Backend> make_host_backend();

}  // namespace tarn
