// Kernels are function objects. nvcc runs them on the GPU. Any other compiler runs the same bodies, with the same
// blocks and threads in shuffled order, which is the device "cuda-host".
// Files that nvcc compiles include no fmt, whose version 9 it cannot read.
#pragma once

#include <algorithm>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/support/host_device.hpp"

#ifndef __CUDACC__
#include "backends/cuda/host/stream.hpp"
#endif

namespace tarn::cuda {

inline constexpr int block_threads = 256;

/// Division by a number that the host knows, as a multiplication and a shift wherever 31 bits suffice (Granlund and
/// Montgomery's method). Kernels use it to take a flat index apart:
///
///     const int64_t column = columns.divmod(index);  // Now `index` is the row.
class Divisor {
 public:
  Divisor(int64_t value = 1) : value_(value) {
    while (value <= INT32_MAX && int64_t{1} << shift_ < value) ++shift_;
    if (value <= INT32_MAX) {
      magic_ = static_cast<uint32_t>((uint64_t{1} << 32) * ((uint64_t{1} << shift_) - value) / value + 1);
    }
  }

  TARN_HOST_DEVICE int64_t value() const { return value_; }

  /// Gives the remainder, and leaves the quotient in n, which must not be negative.
  TARN_HOST_DEVICE int64_t divmod(int64_t& n) const {
    if ((n | value_) > INT32_MAX) {
      const int64_t remainder = n % value_;
      n /= value_;
      return remainder;
    }
    const auto low = static_cast<uint32_t>(n);
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{low} * magic_ >> 32) + low) >> shift_;
    n = quotient;
    return low - quotient * static_cast<uint32_t>(value_);
  }

 private:
  int64_t value_;
  uint32_t magic_ = 0;
  uint32_t shift_ = 0;
};

/// A block's threads run each phase of `Block` in any order, and wait for each other in between. A Block has
/// `Shared`, phases(), and operator()(block, thread, phase, shared), where `shared` has one entry per thread.
#ifdef __CUDACC__
template <class Block>
__global__ void __launch_bounds__(block_threads) run_blocks(const __grid_constant__ Block body) {
  __shared__ typename Block::Shared shared[block_threads];
  body(blockIdx.x, threadIdx.x, 0, shared);
  for (int phase = 1; phase < body.phases(); ++phase) {
    __syncthreads();
    body(blockIdx.x, threadIdx.x, phase, shared);
  }
}

template <class Block>
void launch_blocks(Context& context, int64_t blocks, const Block& body) {
  run_blocks<<<narrow(blocks, "a kernel's number of blocks"), block_threads, 0, context.stream()>>>(body);
  check(cudaGetLastError(), "a kernel launch");
}
#else
template <class Block>
void launch_blocks(Context& /*context*/, int64_t blocks, const Block& body) {
  static_assert(sizeof(Block) <= 4096 && std::is_trivially_copyable_v<Block>, "the limits of a kernel's arguments");
  check(blocks < 1 ? cudaErrorInvalidConfiguration : cudaSuccess, "a kernel launch");
  host::enqueue([body, count = narrow(blocks, "a kernel's number of blocks")] {
    host::in_shuffled_order(count, [&](int64_t block) {
      std::array<typename Block::Shared, block_threads> shared;
      host::poison(shared.data(), sizeof(shared));
      for (int phase = 0; phase < body.phases(); ++phase) {
        host::in_shuffled_order(block_threads,
                                [&](int64_t thread) { body(block, static_cast<int>(thread), phase, shared.data()); });
      }
    });
  });
}
#endif

template <class Body>
struct EachItem {
  using Shared = char;
  Body body;
  int64_t count;

  TARN_HOST_DEVICE static constexpr int phases() { return 1; }
  TARN_HOST_DEVICE void operator()(int64_t block, int thread, int /*phase*/, Shared* /*shared*/) const {
    const int64_t item = block * block_threads + thread;
    if (item < count) body(item);
  }
};

/// body(i) for each i below `count`, with neighbouring items in neighbouring threads.
template <class Body>
void launch(Context& context, int64_t count, const Body& body) {
  const Context::Session session(context);
  launch_blocks(context, (count + block_threads - 1) / block_threads, EachItem<Body>{body, count});
}

}  // namespace tarn::cuda
