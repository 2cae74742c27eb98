#pragma once

#include <cstdint>

namespace tarn {

/// One core's second-level cache, which kernels size their blocks by.
int64_t core_cache_bytes();

}  // namespace tarn
