// The one stream of the device "cuda-host".
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>

namespace tarn::cuda::host {

/// Runs `work` later, as a GPU would: when something waits for the stream. While a graph is recorded, it joins that.
void enqueue(std::function<void()> work);

/// Every float becomes NaN, so that what a kernel forgets to write shows.
inline void poison(void* data, size_t bytes) { std::memset(data, 0xFF, bytes); }

/// Another number at each call, from a fixed sequence.
int64_t next_random();

template <class Visit>
void in_shuffled_order(int64_t count, const Visit& visit) {
  int64_t step = next_random() % count;
  while (std::gcd(step, count) != 1) ++step;
  for (int64_t done = 0, item = next_random() % count; done < count; ++done) {
    visit(item);
    item += item + step >= count ? step - count : step;
  }
}

}  // namespace tarn::cuda::host
