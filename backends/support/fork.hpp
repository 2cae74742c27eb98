#pragma once

// A forked child has only the thread that called fork. It must find no lock held by another, and no pool of OpenMP
// threads that are no longer there.

#include <mutex>

namespace tarn {

/// While one lives, `fork` on any other thread waits. It spans work that takes locks which a child would need.
class ForkBarrier {
 public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier();
};

/// `fork` takes this mutex, once the barriers are gone, and releases it in both processes. It must live for ever, and
/// its holders must take no other lock. The first call also makes `fork` end the calling thread's OpenMP pool.
void hold_across_fork(std::mutex& mutex);

}  // namespace tarn
