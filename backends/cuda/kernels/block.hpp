// What the threads of one block do together. A kernel's body is written for the whole block, and hands each stage to
// its threads:
//
//   PerThread<float> value;                                      // A register.
//   each_thread([&](int thread) { value[thread] = x[thread]; }); // Ends at a barrier.
//   value = exchanged(value, 1);                                 // A warp shuffle.
//
// nvcc runs that on the GPU. Any other compiler runs each stage for all threads in shuffled order, which is the device
// "cuda-host". All threads of a block must reach every call of these functions.
#pragma once

#include <array>
#include <cstring>

#include "backends/support/host_device.hpp"

#ifdef __CUDACC__
#define TARN_DEVICE __device__
#define TARN_UNROLL _Pragma("unroll")
#define TARN_UNROLL_FOUR _Pragma("unroll 4")
#define TARN_NO_INLINE __noinline__
#else
#include "backends/cuda/host/stream.hpp"
#define TARN_DEVICE
#define TARN_UNROLL
#define TARN_UNROLL_FOUR
#define TARN_NO_INLINE
#endif

namespace tarn::cuda {

inline constexpr int block_bits = 8;
inline constexpr int block_threads = 1 << block_bits;
inline constexpr int warp_bits = 5;
inline constexpr int warp_threads = 1 << warp_bits;

#ifdef __CUDACC__

template <class T>
struct PerThread {
  T value;
  __device__ T& operator[](int /*thread*/) { return value; }
  __device__ const T& operator[](int /*thread*/) const { return value; }
};

template <class Stage>
__device__ void each_thread_alone(const Stage& stage) {
  stage(static_cast<int>(threadIdx.x));
}

__device__ inline void barrier() { __syncthreads(); }

template <class T>
__device__ T& shared_memory() {
  __shared__ T memory;
  return memory;
}

template <class T>
__device__ PerThread<T> shuffled(const PerThread<T>& values, int distance) {
  constexpr unsigned whole_warp = ~0U;
  uint32_t words[sizeof(T) / sizeof(uint32_t)];
  static_assert(sizeof(words) == sizeof(T));
  memcpy(words, &values.value, sizeof(T));
  TARN_UNROLL
  for (uint32_t& word : words) word = __shfl_xor_sync(whole_warp, word, distance);
  PerThread<T> result;
  memcpy(&result.value, words, sizeof(T));
  return result;
}

__device__ inline bool is_last_to_arrive(unsigned* counter, int64_t blocks) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    const auto last = static_cast<unsigned>(blocks - 1);
    is_last = atomicInc(counter, last) == last;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

#else

/// One variable for each thread, which only that thread may touch.
template <class T>
using PerThread = std::array<T, block_threads>;

/// For a stage that writes nothing that another thread of the block reads, and so needs no barrier.
template <class Stage>
void each_thread_alone(const Stage& stage) {
  host::in_shuffled_order(block_threads, [&](int64_t thread) { stage(static_cast<int>(thread)); });
}

inline void barrier() {}

/// The block's one object of this type. It holds rubbish after each call.
template <class T>
T& shared_memory() {
  static thread_local T memory;
  host::poison(&memory, sizeof(T));
  return memory;
}

/// As `exchanged`, within each warp.
template <class T>
PerThread<T> shuffled(const PerThread<T>& values, int distance) {
  PerThread<T> result;
  for (int thread = 0; thread < block_threads; ++thread) result[thread] = values[thread ^ (distance % warp_threads)];
  return result;
}

/// True for the last of `blocks` blocks to call it, which then sees all that the others wrote before their calls. The
/// counter goes back to zero. Which block is last varies, so the result must not depend on it.
inline bool is_last_to_arrive(unsigned* counter, int64_t blocks) {
  *counter = (*counter + 1) % blocks;
  return *counter == 0;
}

#endif

template <class Stage>
TARN_DEVICE void each_thread(const Stage& stage) {
  each_thread_alone(stage);
  barrier();
}

/// Each thread gets the value of the one whose number differs in the bit `distance`.
template <class T>
TARN_DEVICE PerThread<T> exchanged(const PerThread<T>& values, int distance) {
  if (distance < warp_threads) return shuffled(values, distance);
  auto& shared = shared_memory<std::array<T, block_threads>>();
  PerThread<T> result;
  each_thread([&](int thread) { shared[thread] = values[thread]; });
  each_thread([&](int thread) { result[thread] = shared[thread ^ distance]; });
  return result;
}

/// An all-reduce among each `count` threads that are `step` apart, both powers of two. With 4 threads, the pairs (0, 2)
/// and (1, 3) are joined, and then (0, 1) and (2, 3).
template <class Rule, class Total>
TARN_DEVICE void join_threads(const Rule& rule, PerThread<Total>& totals, int step, int count) {
  for (int distance = step * count / 2; distance >= step; distance /= 2) {
    const PerThread<Total> others = exchanged(totals, distance);
    each_thread_alone([&](int thread) { totals[thread] = rule.join(totals[thread], others[thread]); });
  }
}

}  // namespace tarn::cuda
