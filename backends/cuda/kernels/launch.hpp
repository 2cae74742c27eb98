// Kernels are function objects, whose members are the kernel's arguments.
// Files that nvcc compiles include no fmt, whose version 9 it cannot read.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/block.hpp"
#include "backends/cuda/kernels/divisor.hpp"
#include "backends/cuda/kernels/packs.hpp"
#include "backends/cuda/runtime/cuda_backend.hpp"

namespace tarn::cuda {

inline constexpr size_t most_argument_bytes = 4096;
/// Enough to fill a GPU.
inline constexpr int64_t busy_blocks = 1024;

TARN_HOST_DEVICE constexpr int64_t pieces(int64_t count, int64_t size) { return (count + size - 1) / size; }

#ifdef __CUDACC__
template <class Block>
__global__ void __launch_bounds__(block_threads) run_blocks(const __grid_constant__ Block body) {
  body(blockIdx.x);
}
#endif

/// body(block) for each block, in any order.
template <class Block>
void launch_blocks(Context& context, int64_t blocks, const Block& body) {
  static_assert(sizeof(Block) <= most_argument_bytes && std::is_trivially_copyable_v<Block>);
  const Context::Session session(context);
  const int count = narrow(blocks, "a kernel's number of blocks");
  cudaStream_t stream = context.start_launch();
#ifdef __CUDACC__
  run_blocks<<<count, block_threads, 0, stream>>>(body);
  check(cudaGetLastError(), "a kernel launch");
#else
  check(count < 1 ? cudaErrorInvalidConfiguration : cudaSuccess, "a kernel launch");
  check(host::launch(stream, [body, count] { host::in_shuffled_order(count, body); }), "a kernel launch");
#endif
}

template <class Body>
struct EachItem {
  Body body;
  int64_t count;

  TARN_DEVICE void operator()(int64_t block) const {
    each_thread_alone([&](int thread) {
      const int64_t item = block * block_threads + thread;
      if (item < count) body(item);
    });
  }
};

/// body(i) for each i below `count`, with neighbouring items in neighbouring threads.
template <class Body>
void launch(Context& context, int64_t count, const Body& body) {
  launch_blocks(context, pieces(count, block_threads), EachItem<Body>{body, count});
}

/// Lets one launch work on many tensors: each entry owns a run of the launch's blocks.
template <class Entry, size_t Capacity>
class BlockList {
 public:
  struct Found {
    const Entry& entry;
    int number;
    int64_t block;  ///< Among the entry's own.
  };

  bool is_full() const { return size_ == Capacity; }
  void clear() { size_ = 0; }
  void add(const Entry& entry, int64_t blocks) {
    starts_[size_ + 1] = narrow(starts_[size_] + blocks, "a kernel's number of blocks");
    entries_[size_++] = entry;
  }

  TARN_HOST_DEVICE int size() const { return size_; }
  TARN_HOST_DEVICE int first_block(int number) const { return starts_[number]; }
  TARN_HOST_DEVICE int block_count() const { return starts_[size_]; }

  TARN_HOST_DEVICE Found find(int64_t block) const {
    int low = 0;
    for (int high = size_; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (starts_[middle] <= block) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return {entries_[low], low, block - starts_[low]};
  }

 private:
  std::array<Entry, Capacity> entries_{};
  std::array<int, Capacity + 1> starts_{};
  int size_ = 0;
};

}  // namespace tarn::cuda
