// Many plain copies in one launch: a step's inputs, its guarded assignments, or a bucket of gradients.

#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {
namespace {

struct CopyArrays {
  using Wide = Pack<uint32_t, wide_lanes>;
  static constexpr int64_t block_bytes = 4 * block_threads * sizeof(Wide);
  static constexpr size_t capacity = 112;
  struct Array {
    const uint8_t* from;
    uint8_t* to;
    int64_t bytes;
    const uint8_t* enabled;
  };
  BlockList<Array, capacity> list;

  TARN_DEVICE void operator()(int64_t block) const {
    const auto found = list.find(block);
    const Array& array = found.entry;
    if (array.enabled != nullptr && *array.enabled == 0) return;
    const int64_t first = found.block * block_bytes;
    const uint8_t* from = array.from + first;
    uint8_t* to = array.to + first;
    const int64_t bytes = array.bytes - first < block_bytes ? array.bytes - first : block_bytes;
    const uint64_t low_bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | bytes;
    if (low_bits % sizeof(Wide) == 0) {
      copy_as<Wide>(from, to, bytes);
    } else if (low_bits % sizeof(uint32_t) == 0) {
      copy_as<uint32_t>(from, to, bytes);
    } else {
      copy_as<uint8_t>(from, to, bytes);
    }
  }

  template <class Word>
  TARN_DEVICE static void copy_as(const uint8_t* from, uint8_t* to, int64_t bytes) {
    const auto count = static_cast<int>(bytes / sizeof(Word));
    each_thread_alone([&](int thread) {
      for (int i = thread; i < count; i += block_threads) {
        reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
      }
    });
  }
};

}  // namespace

void CudaBackend::transfer(std::span<const Transfer> transfers) {
  CopyArrays kernel;
  for (const Transfer& one : transfers) {
    const int64_t bytes = one.from.size() * size_of(one.from.dtype);
    kernel.list.add({one.from.as<uint8_t>(), one.to.as<uint8_t>(), bytes, one.enabled.as<uint8_t>()},
                    pieces(bytes, CopyArrays::block_bytes));
    if (!kernel.list.is_full() && &one != &transfers.back()) continue;
    launch_blocks(context_, kernel.list.block_count(), kernel);
    kernel.list.clear();
  }
}

}  // namespace tarn::cuda
