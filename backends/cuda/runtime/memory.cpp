#include "backends/cuda/runtime/memory.hpp"

#include <cstring>
#include <utility>

#include "backends/cuda/runtime/errors.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

int64_t block_size(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), device_alignment); }

}  // namespace

DeviceMemory::DeviceMemory(int gpu, cudaStream_t stream) : stream_(stream) {
  int has_pools = 0;
  check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, gpu), "cudaDeviceGetAttribute");
  if (has_pools != 0) {
    // A pool of its own, which keeps freed memory, leaves the settings of the host program's pool alone.
    cudaMemPoolProps pool{};
    pool.allocType = cudaMemAllocationTypePinned;
    pool.location.type = cudaMemLocationTypeDevice;
    pool.location.id = gpu;
    check(cudaMemPoolCreate(&pool_, &pool), "cudaMemPoolCreate");
    uint64_t kept = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept), "cudaMemPoolSetAttribute");
  }
  for (Staging& staging : staging_) {
    check(cudaHostAlloc(reinterpret_cast<void**>(&staging.bytes), staging_bytes, cudaHostAllocDefault),
          "cudaHostAlloc");
    check(cudaEventCreateWithFlags(&staging.is_read, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }
}

cudaError_t DeviceMemory::allocate_without_pool(void** data, int64_t bytes) {
  if (const auto found = spare_.find(block_size(bytes)); found != spare_.end()) {
    *data = spare_.extract(found).mapped();
    return cudaSuccess;
  }
  const cudaError_t status = cudaMalloc(data, block_size(bytes));
  if (status != cudaErrorMemoryAllocation) return status;
  cudaGetLastError();
  // cudaFree waits for the kernels that may still use a block.
  for (const auto& [size, block] : std::exchange(spare_, {})) check(cudaFree(block), "cudaFree");
  return cudaMalloc(data, block_size(bytes));
}

void* DeviceMemory::allocate(int64_t bytes) {
  void* data = nullptr;
  const cudaError_t status = pool_ != nullptr
                                 ? cudaMallocFromPoolAsync(&data, std::max<int64_t>(bytes, 1), pool_, stream_)
                                 : allocate_without_pool(&data, bytes);
  if (status != cudaSuccess)
    check(status, fmt::format("allocating {:.3g} GB", 1e-9 * static_cast<double>(bytes)).c_str());
  return data;
}

void DeviceMemory::release(void* data, int64_t bytes) noexcept {
  if (pool_ == nullptr) {
    spare_.emplace(block_size(bytes), data);
  } else if (cudaFreeAsync(data, stream_) != cudaSuccess) {
    cudaGetLastError();  // The context is lost, which other calls report.
  }
}

int64_t DeviceMemory::free_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return static_cast<int64_t>(free);
}

void DeviceMemory::switch_staging() {
  check(cudaEventRecord(staging_[0].is_read, stream_), "cudaEventRecord");
  std::swap(staging_[0], staging_[1]);
  check(cudaEventSynchronize(staging_[0].is_read), "cudaEventSynchronize");
  staged_ = 0;
}

void DeviceMemory::upload(const void* host, void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const int64_t chunk = std::min(bytes - done, staging_bytes);
    if (staged_ + chunk > staging_bytes) switch_staging();
    char* pinned = staging_[0].bytes + staged_;
    std::memcpy(pinned, static_cast<const char*>(host) + done, chunk);
    check(cudaMemcpyAsync(static_cast<char*>(data) + done, pinned, chunk, cudaMemcpyHostToDevice, stream_),
          "cudaMemcpyAsync");
    staged_ += round_up(chunk, device_alignment);
    done += chunk;
  }
}

void DeviceMemory::download(const void* data, void* host, int64_t bytes) {
  // The stream orders this copy after the uploads that still read the same buffer.
  for (int64_t done = 0; done < bytes; done += staging_bytes) {
    const int64_t chunk = std::min(bytes - done, staging_bytes);
    check(cudaMemcpyAsync(staging_[0].bytes, static_cast<const char*>(data) + done, chunk, cudaMemcpyDeviceToHost,
                          stream_),
          "cudaMemcpyAsync");
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    staged_ = 0;
    std::memcpy(static_cast<char*>(host) + done, staging_[0].bytes, chunk);
  }
}

}  // namespace tarn::cuda
