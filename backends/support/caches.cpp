#include "backends/support/caches.hpp"

#include <unistd.h>

#include <algorithm>

namespace tarn {

int64_t core_cache_bytes() {
  // Some systems report 0, and a larger cache is one that several cores share.
  constexpr int64_t smallest = 512 << 10;
  constexpr int64_t largest = 2 << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const int64_t bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), smallest, largest);
  return bytes;
#else
  return std::min(smallest, largest);
#endif
}

}  // namespace tarn
