// Stands in for the part of CUDA that finds GPUs, keeps their contexts and hands out memory.

#include "backends/cuda/host/machine.hpp"

#include <cuda.h>

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <random>
#include <set>
#include <string_view>

#include "backends/cuda/host/stream.hpp"
#include "backends/support/fail.hpp"

struct CUctx_st {
  int gpu;
};
struct CUmemPoolHandle_st {};

namespace tarn::cuda::host {
namespace {

/// It is all the host's memory, whatever the card claims.
constexpr size_t largest_block = size_t{2} << 30;

std::array<CUctx_st, gpu_count> contexts{{{0}, {1}}};
CUmemPoolHandle_st the_pool;
std::atomic<bool> has_shut_down{false};

// Plain data, which outlives the destructors of static objects.
constexpr int deepest_stack = 8;
thread_local std::array<CUcontext, deepest_stack> context_stack;
thread_local int stack_depth = 0;

Machine read_machine() {
  const auto setting = [](const char* name) {
    return std::string_view(std::getenv(name) != nullptr ? std::getenv(name) : "");
  };
  constexpr size_t gigabyte = size_t{1} << 30;
  const std::string_view architecture = setting("TARN_CUDA_HOST_ARCHITECTURE");
  Machine found{90, 132, 232448, 80 * gigabyte};  // An H100.
  if (architecture == "75") {
    found = {75, 40, 65536, 15 * gigabyte};  // A T4.
  } else if (architecture == "120") {
    found = {120, 170, 101376, 32 * gigabyte};  // An RTX 5090.
  } else if (!architecture.empty() && architecture != "90") {
    fail("TARN_CUDA_HOST_ARCHITECTURE is '{}'; expected 75, 90 or 120", architecture);
  }
  const std::string_view trouble = setting("TARN_CUDA_HOST_TROUBLE");
  found.has_memory_pools = trouble != "no-pools";
  found.refuses_graphs = trouble == "no-graphs";
  found.lacks_dnn_library = trouble == "broken-cudnn";
  found.lacks_kernel_code = trouble == "no-code";
  found.is_idle = setting("TARN_CUDA_HOST_IDLE") == "1";
  return found;
}

CUresult push_context(CUcontext context) {
  current_gpu();
  context_stack.at(stack_depth++) = context;
  return CUDA_SUCCESS;
}

CUresult pop_context(CUcontext* context) {
  if (stack_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  *context = context_stack.at(--stack_depth);
  return CUDA_SUCCESS;
}

CUresult get_device(CUdevice* device, int number) {
  *device = number;
  return number >= 0 && number < gpu_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult retain_context(CUcontext* context, CUdevice device) {
  static std::once_flag once;
  std::call_once(once, [] { std::atexit([] { has_shut_down = true; }); });
  *context = &contexts.at(device);
  return CUDA_SUCCESS;
}

void* find_driver_function(std::string_view name) {
  if (name == "cuCtxPushCurrent") return reinterpret_cast<void*>(push_context);
  if (name == "cuCtxPopCurrent") return reinterpret_cast<void*>(pop_context);
  if (name == "cuDeviceGet") return reinterpret_cast<void*>(get_device);
  return name == "cuDevicePrimaryCtxRetain" ? reinterpret_cast<void*>(retain_context) : nullptr;
}

/// Remembers the blocks, so that a leak checker sees an owner for those that the backend keeps until the end.
class Heap {
 public:
  static Heap& instance() {
    static auto* const heap = new Heap;
    return *heap;
  }

  cudaError_t allocate(void** data, size_t bytes) {
    constexpr size_t alignment = 256;
    if (!current_gpu()) return cudaErrorDeviceUninitialized;
    if (bytes > largest_block || posix_memalign(data, alignment, bytes) != 0) return cudaErrorMemoryAllocation;
    if (machine().is_idle) {
      std::memset(*data, 0, bytes);
    } else {
      poison(*data, bytes);
    }
    const std::lock_guard lock(mutex_);
    blocks_.insert(*data);
    return cudaSuccess;
  }

  void release(void* data) {
    const std::lock_guard lock(mutex_);
    blocks_.erase(data);
    std::free(data);
  }

 private:
  std::mutex mutex_;
  std::set<void*> blocks_;
};

}  // namespace

const Machine& machine() {
  static const Machine found = read_machine();
  return found;
}

std::optional<int> current_gpu() {
  if (has_shut_down) {
    std::fputs("cuda-host: CUDA was called after it had shut down\n", stderr);
    std::abort();
  }
  return stack_depth > 0 ? std::optional(context_stack.at(stack_depth - 1)->gpu) : std::nullopt;
}

float rounded_to_tf32(float value) {
  constexpr uint32_t dropped_bits = (1U << 13) - 1;
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + dropped_bits / 2 + 1) & ~dropped_bits);
}

int64_t next_random() {
  thread_local std::minstd_rand numbers;
  return static_cast<int64_t>(numbers());
}

}  // namespace tarn::cuda::host

namespace host = tarn::cuda::host;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** address, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* /*result*/) {
#endif
  *address = host::find_driver_function(name);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated: return "not permitted while a graph is recorded";
    case cudaErrorStreamCaptureUnjoined: return "a branch of the graph was not joined";
    case cudaErrorDeviceUninitialized: return "the GPU's context is not current";
    default: return "an invalid argument";
  }
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = host::gpu_count;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::strcpy(properties->name, "The CUDA backend on the host, for tests");
  properties->major = host::machine().capability / 10;
  properties->minor = host::machine().capability % 10;
  properties->totalGlobalMem = host::machine().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = host::machine().has_memory_pools ? 1 : 0;
  return attribute == cudaDevAttrMemoryPoolsSupported ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = host::machine().memory_bytes;
  *free = host::largest_block;
  return host::current_gpu() ? cudaSuccess : cudaErrorDeviceUninitialized;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  *pool = &host::the_pool;
  return host::machine().has_memory_pools ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (const cudaError_t status = host::refuse_if_recording(); status != cudaSuccess) return status;
  return host::Heap::instance().allocate(data, bytes);
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) { return cudaMalloc(data, bytes); }

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t /*pool*/, cudaStream_t /*stream*/) {
  return cudaMalloc(data, bytes);
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  return host::enqueue_outside_graph(stream, [data] { host::Heap::instance().release(data); });
}

cudaError_t cudaFree(void* data) {
  const cudaError_t status = cudaDeviceSynchronize();
  if (status == cudaSuccess) host::Heap::instance().release(data);
  return status;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  return host::enqueue_outside_graph(stream, [=] { std::memcpy(to, from, bytes); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
