#include "backends/cuda/context.hpp"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "backends/support/arithmetic.hpp"

namespace tarn::cuda {
namespace {

/// What cudaMalloc guarantees, and cuBLAS and cuDNN expect.
constexpr int64_t device_alignment = 256;
/// sm_75, the oldest architecture that the kernels are compiled for.
constexpr int least_capability = 75;

}  // namespace

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  fail("{} failed: {}", call, cudaGetErrorString(status));
}

int narrow(int64_t size, const char* what) {
  if (size > INT32_MAX) fail("{} is {}, and the CUDA backend takes at most {}", what, size, INT32_MAX);
  return static_cast<int>(size);
}

Context::Session::Session(Context& context) : lock_(context.mutex_), own_(context.index_) {
  check(cudaGetDevice(&previous_), "cudaGetDevice");
  if (previous_ != own_) check(cudaSetDevice(own_), "cudaSetDevice");
}

Context::Session::~Session() {
  if (previous_ != own_) cudaSetDevice(previous_);
}

Context::Context(int index) : index_(index) {
  const char* tf32 = std::getenv("TARN_TF32");
  allows_tf32_ = tf32 != nullptr && std::string_view(tf32) == "1";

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
  if (index < 0 || index >= count) fail("there is no GPU number {}; use a number from 0 to {}", index, count - 1);

  const Session session(*this);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  const int capability = 10 * properties.major + properties.minor;
  if (capability < least_capability) {
    fail("{} is sm_{}, and tarn needs sm_75 or later; use the device 'cpu'", properties.name, capability);
  }
  description_ = fmt::format("{}, sm_{}, {:.0f} GB, TF32 {}", properties.name, capability,
                             1e-9 * static_cast<double>(properties.totalGlobalMem), allows_tf32_ ? "on" : "off");

  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  // A pool of its own, which keeps freed memory, leaves the settings of the host program's pool alone.
  cudaMemPoolProps pool{};
  pool.allocType = cudaMemAllocationTypePinned;
  pool.location.type = cudaMemLocationTypeDevice;
  pool.location.id = index;
  check(cudaMemPoolCreate(&pool_, &pool), "cudaMemPoolCreate");
  uint64_t kept = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept), "cudaMemPoolSetAttribute");
  for (Staging& staging : staging_) {
    check(cudaHostAlloc(reinterpret_cast<void**>(&staging.bytes), staging_bytes, cudaHostAllocDefault),
          "cudaHostAlloc");
    check(cudaEventCreateWithFlags(&staging.is_read, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }
  // With unified addressing, kernels reach mapped memory under its host address.
  check(cudaHostAlloc(reinterpret_cast<void**>(&fault_), sizeof(Fault), cudaHostAllocMapped), "cudaHostAlloc");
  *fault_ = {};
}

void* Context::allocate(int64_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, std::max<int64_t>(bytes, 1), pool_, stream_);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail("the GPU is out of memory: {:.3g} GB more were needed; use a smaller batch, or end other programs that use it",
         1e-9 * static_cast<double>(bytes));
  }
  check(status, "cudaMallocFromPoolAsync");
  return data;
}

void Context::release(void* data) noexcept {
  const std::lock_guard lock(mutex_);
  // It can fail only if the context is lost or the process is ending, which other calls report.
  if (cudaFreeAsync(data, stream_) != cudaSuccess) cudaGetLastError();
}

void Context::switch_staging() {
  check(cudaEventRecord(staging_[0].is_read, stream_), "cudaEventRecord");
  std::swap(staging_[0], staging_[1]);
  check(cudaEventSynchronize(staging_[0].is_read), "cudaEventSynchronize");
  staged_ = 0;
}

void Context::upload(const void* host, void* data, int64_t bytes) {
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

void Context::download(const void* data, void* host, int64_t bytes) {
  // The stream orders this copy after the uploads that still read the same buffer.
  for (int64_t done = 0; done < bytes; done += staging_bytes) {
    const int64_t chunk = std::min(bytes - done, staging_bytes);
    check(cudaMemcpyAsync(staging_[0].bytes, static_cast<const char*>(data) + done, chunk, cudaMemcpyDeviceToHost,
                          stream_),
          "cudaMemcpyAsync");
    synchronize();
    std::memcpy(static_cast<char*>(host) + done, staging_[0].bytes, chunk);
  }
}

void Context::synchronize() {
  check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  staged_ = 0;
  const Fault found = std::exchange(*fault_, {});
  if (found.kind == Fault::index) fail_for_index(found.value, found.limit);
  if (found.kind == Fault::division) fail("integer division of {} by zero", found.value);
}

void Context::report_faults() {
  if (recorded_blocks_ == nullptr) synchronize();
}

Context::Block Context::block(int64_t bytes) {
  return {allocate(bytes), [this](void* data) { release(data); }};
}

std::vector<void*> Context::workspace(const std::vector<int64_t>& sizes) {
  int64_t total = 0;
  for (const int64_t size : sizes) total += round_up(size, device_alignment);
  if (total > workspace_bytes_) {
    workspace_.reset();
    workspace_bytes_ = 0;
    const int64_t with_headroom = total + total / 4;
    workspace_ = block(with_headroom);
    workspace_bytes_ = with_headroom;
  }
  std::vector<void*> parts;
  char* next = static_cast<char*>(workspace_.get());
  for (const int64_t size : sizes) {
    parts.push_back(next);
    next += round_up(size, device_alignment);
  }
  return parts;
}

const int32_t* Context::table(const std::vector<int32_t>& entries) {
  constexpr int64_t most_bytes = int64_t{64} << 20;
  constexpr int64_t least_counted_bytes = 4096;  // So that the number of small tables is bounded too.
  auto known = tables_.find(entries);
  if (known == tables_.end()) {
    if (recorded_blocks_ != nullptr) throw MissingTable();
    if (table_bytes_ > most_bytes) {
      tables_.clear();
      table_bytes_ = 0;
    }
    const int64_t bytes = std::ssize(entries) * static_cast<int64_t>(sizeof(int32_t));
    table_bytes_ += round_up(bytes, least_counted_bytes);
    Block fresh = block(bytes);
    upload(entries.data(), fresh.get(), bytes);
    known = tables_.emplace(entries, std::move(fresh)).first;
  }
  if (recorded_blocks_ != nullptr) recorded_blocks_->push_back(known->second);
  return static_cast<const int32_t*>(known->second.get());
}

/// The work has just run, so the workspace is large enough.
std::function<void()> Context::record(const std::function<void()>& work) {
  std::vector<Block> blocks{workspace_};
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  recorded_blocks_ = &blocks;
  std::exception_ptr error;
  bool is_whole = true;
  try {
    work();
  } catch (const MissingTable&) {
    is_whole = false;
  } catch (...) {
    error = std::current_exception();
  }
  recorded_blocks_ = nullptr;
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream_, &graph);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
  if (error) {
    cudaGetLastError();
    std::rethrow_exception(error);
  }
  check(status, "cudaStreamEndCapture");
  if (!is_whole) return nullptr;

  cudaGraphExec_t made = nullptr;
  check(cudaGraphInstantiateWithFlags(&made, graph, 0), "cudaGraphInstantiateWithFlags");
  return [this, blocks, launchable = std::shared_ptr<CUgraphExec_st>(made, cudaGraphExecDestroy)] {
    const Session session(*this);
    check(cudaGraphLaunch(launchable.get(), stream_), "cudaGraphLaunch");
  };
}

}  // namespace tarn::cuda
