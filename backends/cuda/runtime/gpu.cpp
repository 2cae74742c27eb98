#include "backends/cuda/runtime/gpu.hpp"

#include <atomic>
#include <cstdlib>

#include "backends/cuda/runtime/errors.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

/// sm_75, the oldest architecture that the kernels are compiled for.
constexpr int least_capability = 75;

std::atomic<bool> has_ended{false};

int gpu_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    fail("no NVIDIA driver for CUDA {} was found; install or update the driver, or use the device 'cpu'",
         CUDART_VERSION / 1000);
  }
  if (status == cudaErrorNoDevice) {
    fail("the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the device 'cpu'");
  }
  check(status, "cudaGetDeviceCount");
  return count;
}

/// The runtime hands these out, so the plug-in loads on a machine without a driver and can say that it has none.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned interface_version = 12000;
  check(cudaGetDriverEntryPointByVersion(name, &address, interface_version, cudaEnableDefault, nullptr), name);
#else
  check(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, nullptr), name);
#endif
  if (address == nullptr) fail("the NVIDIA driver lacks {}; update the driver", name);
  return reinterpret_cast<Function*>(address);
}

void check_driver(CUresult status, const char* call) {
  if (status == CUDA_ERROR_OUT_OF_MEMORY) fail_for_lack_of_memory(call);
  if (status != CUDA_SUCCESS) fail("{} failed with the driver's error {}", call, static_cast<int>(status));
}

}  // namespace

int default_gpu() {
  // The launchers of Open MPI, MPICH and Intel MPI, MVAPICH, Cray and Slurm. MPI itself may not have started yet.
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK",
                           "PALS_LOCAL_RANKID", "SLURM_LOCALID"}) {
    if (const char* local_rank = std::getenv(name)) return std::atoi(local_rank) % gpu_count();
  }
  return 0;
}

bool has_cuda_ended() { return has_ended; }

Gpu::Gpu(int index) : index_(index) {
  const int count = gpu_count();
  if (index < 0 || index >= count) fail("there is no GPU number {}; use a number from 0 to {}", index, count - 1);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  const int capability = 10 * properties.major + properties.minor;
  if (capability < least_capability) {
    fail("{} is sm_{}, and tarn needs sm_75 or later; use the device 'cpu'", properties.name, capability);
  }
  memory_bytes_ = static_cast<int64_t>(properties.totalGlobalMem);
  description_ =
      fmt::format("{}, sm_{}, {:.0f} GB", properties.name, capability, 1e-9 * static_cast<double>(memory_bytes_));

  push_ = driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  pop_ = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
  CUdevice device = 0;
  check_driver(driver_function<decltype(cuDeviceGet)>("cuDeviceGet")(&device, index), "cuDeviceGet");
  const auto retain = driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  check_driver(retain(&context_, device), "cuDevicePrimaryCtxRetain");
  // Handlers run in reverse order, so this one comes before those that CUDA has registered by now.
  std::atexit([] { has_ended = true; });
}

void Gpu::push() const {
  if (has_ended) fail("a GPU cannot be used after main has ended");
  check_driver(push_(context_), "cuCtxPushCurrent");
}

void Gpu::pop() const noexcept {
  CUcontext popped = nullptr;
  pop_(&popped);
}

}  // namespace tarn::cuda
