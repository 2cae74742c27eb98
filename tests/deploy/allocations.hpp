#pragma once

#include <cstdint>

namespace tarn::testing {

/// The calls of malloc and its relatives so far, on all threads. Under AddressSanitizer, which has its own, it stays 0.
int64_t allocation_count();

}  // namespace tarn::testing
