// Stands in for the CUDA runtime, with its rules for recording a graph.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <deque>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "backends/cuda/host/stream.hpp"

using Work = std::vector<std::function<void()>>;

struct CUgraph_st {
  Work work;
  bool is_invalidated = false;
};
struct CUgraphExec_st {
  std::shared_ptr<const Work> work;
};
struct CUevent_st {
  int64_t position = 0;
};

namespace {

constexpr size_t memory_bytes = size_t{2} << 30;

struct Stream {
  std::deque<std::function<void()>> pending;
  int64_t done = 0;
  std::unique_ptr<CUgraph_st> recording;

  void run_until(int64_t position) {
    for (; done < position; ++done) {
      pending.front()();
      pending.pop_front();
    }
  }
  int64_t end() const { return done + std::ssize(pending); }
};

/// Never destroyed, because static tensors may be freed after main.
Stream& only_stream() {
  static auto* const instance = new Stream;
  return *instance;
}

/// A call that may not happen during recording also invalidates the recording.
bool is_forbidden() {
  if (only_stream().recording) only_stream().recording->is_invalidated = true;
  return only_stream().recording != nullptr;
}

}  // namespace

namespace tarn::cuda::host {

void enqueue(std::function<void()> work) {
  constexpr int64_t longest_queue = 64;
  Stream& stream = only_stream();
  if (stream.recording) {
    stream.recording->work.push_back(std::move(work));
    return;
  }
  stream.pending.push_back(std::move(work));
  stream.run_until(stream.end() - longest_queue);
}

int64_t next_random() {
  static std::minstd_rand numbers;
  return static_cast<int64_t>(numbers());
}

}  // namespace tarn::cuda::host

using tarn::cuda::host::enqueue;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorStreamCaptureUnsupported || error == cudaErrorStreamCaptureInvalidated
             ? "not permitted while a graph is recorded"
             : "an invalid argument";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::strcpy(properties->name, "The CUDA backend on the host, for tests");
  properties->major = 7;
  properties->minor = 5;
  properties->totalGlobalMem = memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = nullptr;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  only_stream().run_until(only_stream().end());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  event->position = only_stream().end();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  only_stream().run_until(event->position);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  *pool = nullptr;
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/, void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  if (bytes > memory_bytes || posix_memalign(data, 256, bytes) != 0) return cudaErrorMemoryAllocation;
  tarn::cuda::host::poison(*data, bytes);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t /*pool*/, cudaStream_t /*stream*/) {
  return cudaHostAlloc(data, bytes, 0);
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  enqueue([data] { std::free(data); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  // A replay would read the staging buffer again, when it holds something else.
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  enqueue([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t /*stream*/, cudaStreamCaptureMode /*mode*/) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  only_stream().recording = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  std::unique_ptr<CUgraph_st> recorded = std::move(only_stream().recording);
  if (!recorded || recorded->is_invalidated) return cudaErrorStreamCaptureInvalidated;
  *graph = recorded.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* launchable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *launchable = new CUgraphExec_st{std::make_shared<const Work>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t launchable, cudaStream_t /*stream*/) {
  enqueue([work = launchable->work] {
    for (const auto& kernel : *work) kernel();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t launchable) {
  delete launchable;
  return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
