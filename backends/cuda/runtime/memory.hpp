// A GPU's memory, in the order of one stream: a block that is released may serve the very next kernel. The GPU must be
// the current one, and only one thread may call at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <map>

namespace tarn::cuda {

/// What cudaMalloc guarantees, and cuBLAS and cuDNN expect.
inline constexpr int64_t device_alignment = 256;

class DeviceMemory {
 public:
  DeviceMemory(int gpu, cudaStream_t stream);

  void* allocate(int64_t bytes);
  void release(void* data, int64_t bytes) noexcept;
  /// Without what tarn has released and keeps for later.
  static int64_t free_bytes();

  /// Returns as soon as the bytes are in pinned memory.
  void upload(const void* host, void* data, int64_t bytes);
  /// Waits for the stream.
  void download(const void* data, void* host, int64_t bytes);

 private:
  struct Staging {
    char* bytes = nullptr;
    cudaEvent_t is_read = nullptr;
  };
  static constexpr int64_t staging_bytes = int64_t{4} << 20;

  cudaError_t allocate_without_pool(void** data, int64_t bytes);
  void switch_staging();

  cudaStream_t stream_;
  cudaMemPool_t pool_ = nullptr;         ///< None on a GPU without memory pools, such as a fractional vGPU.
  std::multimap<int64_t, void*> spare_;  ///< Stands in for the pool: released blocks, by size.
  std::array<Staging, 2> staging_;       ///< The first is being filled while the device may still read the second.
  int64_t staged_ = 0;
};

}  // namespace tarn::cuda
