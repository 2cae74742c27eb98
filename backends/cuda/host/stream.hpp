// The streams of the device "cuda-host", as the kernels and the stand-ins for NVIDIA's libraries see them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>

namespace tarn::cuda::host {

/// Runs `work` later, as a GPU would: when something waits for the stream. While a graph is recorded, it joins that.
cudaError_t launch(cudaStream_t stream, std::function<void()> work);

/// For a copy or a release. CUDA would put it in a graph, whose replays would repeat it, so here that is an error.
cudaError_t enqueue_outside_graph(cudaStream_t stream, std::function<void()> work);

/// An error if this thread is recording a graph, which that also invalidates.
cudaError_t refuse_if_recording();

/// Every float becomes NaN, so that what a kernel forgets to write shows.
inline void poison(void* data, size_t bytes) { std::memset(data, 0xFF, bytes); }

/// Another number at each call, from a fixed sequence for each thread.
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
