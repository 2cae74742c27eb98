// Stands in for CUDA's streams, events and graphs. The backend's lock keeps two threads from using one GPU at once.

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "backends/cuda/host/machine.hpp"
#include "backends/cuda/host/stream.hpp"

namespace host = tarn::cuda::host;

struct CUstream_st {
  int gpu = 0;
  std::deque<std::function<void()>> pending{};
  int64_t done = 0;

  // While it is part of a recording.
  bool is_recording = false;
  std::vector<size_t> next_follows{};  ///< The nodes that its next one depends on.

  void run_until(int64_t position) {
    for (; done < position; ++done) {
      pending.front()();
      pending.pop_front();
    }
  }
  int64_t end() const { return done + std::ssize(pending); }

  void enqueue(std::function<void()> work) {
    constexpr int64_t longest_queue = 64;
    pending.push_back(std::move(work));
    run_until(end() - longest_queue);
  }
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  int64_t position = 0;
  std::optional<std::vector<size_t>> recorded_after{};  ///< Set if it was recorded in a graph.
};

struct CUgraph_st {
  struct Node {
    std::function<void()> work;
    std::vector<size_t> follows;
  };
  std::vector<Node> nodes;
  std::vector<size_t> last_of_origin;  ///< What the stream that began the recording ended on.

  /// Each node as late as the edges allow, so that a branch whose memory is reused too early gives a wrong result.
  std::vector<size_t> latest_order() const {
    std::vector<size_t> order;
    std::vector<bool> is_placed(nodes.size());
    std::vector<size_t> stack(last_of_origin.rbegin(), last_of_origin.rend());
    while (!stack.empty()) {
      const size_t node = stack.back();
      const std::vector<size_t>& follows = nodes[node].follows;
      // The first of these is the node before it on its own stream.
      const auto missing = std::ranges::find_if(follows, [&](size_t earlier) { return !is_placed[earlier]; });
      if (missing != follows.end()) {
        stack.push_back(*missing);
        continue;
      }
      if (!is_placed[node]) order.push_back(node);
      is_placed[node] = true;
      stack.pop_back();
    }
    return order;
  }
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<std::function<void()>>> kernels;
};

namespace {

struct Capture {
  std::unique_ptr<CUgraph_st> graph = std::make_unique<CUgraph_st>();
  std::vector<cudaStream_t> streams;
  bool is_invalidated = false;
};

thread_local Capture* capture = nullptr;

/// They are never destroyed, as in the backend.
struct Objects {
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
};

Objects& objects_of(int gpu) {
  static auto* const all = new std::array<Objects, host::gpu_count>;
  return all->at(gpu);
}

cudaError_t check_context(cudaStream_t stream) {
  return host::current_gpu() == stream->gpu ? cudaSuccess : cudaErrorDeviceUninitialized;
}

cudaError_t check_outside_graph(cudaStream_t stream) {
  const cudaError_t status = check_context(stream);
  return status != cudaSuccess ? status : host::refuse_if_recording();
}

}  // namespace

cudaError_t host::refuse_if_recording() {
  if (capture == nullptr) return cudaSuccess;
  capture->is_invalidated = true;
  return cudaErrorStreamCaptureUnsupported;
}

cudaError_t host::enqueue_outside_graph(cudaStream_t stream, std::function<void()> work) {
  const cudaError_t status = check_outside_graph(stream);
  if (status == cudaSuccess) stream->enqueue(std::move(work));
  return status;
}

cudaError_t host::launch(cudaStream_t stream, std::function<void()> work) {
  if (machine().lacks_kernel_code) return cudaErrorNoKernelImageForDevice;
  if (machine().is_idle) work = [] {};
  if (!stream->is_recording) return enqueue_outside_graph(stream, std::move(work));
  std::vector<CUgraph_st::Node>& nodes = capture->graph->nodes;
  nodes.push_back({std::move(work), std::exchange(stream->next_follows, {nodes.size()})});
  return check_context(stream);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::optional<int> gpu = host::current_gpu();
  if (!gpu) return cudaErrorDeviceUninitialized;
  *stream = &objects_of(*gpu).streams.emplace_back(CUstream_st{*gpu});
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const cudaError_t status = check_outside_graph(stream);
  if (status == cudaSuccess) stream->run_until(stream->end());
  return status;
}

cudaError_t cudaDeviceSynchronize() {
  const std::optional<int> gpu = host::current_gpu();
  if (!gpu) return cudaErrorDeviceUninitialized;
  for (CUstream_st& stream : objects_of(*gpu).streams) {
    if (const cudaError_t status = cudaStreamSynchronize(&stream); status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  const std::optional<int> gpu = host::current_gpu();
  if (!gpu) return cudaErrorDeviceUninitialized;
  *event = &objects_of(*gpu).events.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {stream, stream->end(), stream->is_recording ? std::optional(stream->next_follows) : std::nullopt};
  return check_context(stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const cudaError_t status = host::refuse_if_recording();
  if (status == cudaSuccess && event->stream != nullptr) event->stream->run_until(event->position);
  return status;
}

/// The backend orders streams only within a graph.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (capture == nullptr || !event->recorded_after) return cudaErrorInvalidValue;
  if (!std::exchange(stream->is_recording, true)) capture->streams.push_back(stream);
  std::ranges::copy(*event->recorded_after, std::back_inserter(stream->next_follows));
  return check_context(stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (const cudaError_t status = check_outside_graph(stream); status != cudaSuccess) return status;
  capture = new Capture;
  capture->streams.push_back(stream);
  stream->is_recording = true;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::unique_ptr<Capture> ended(std::exchange(capture, nullptr));
  if (!ended) return cudaErrorInvalidValue;
  ended->graph->last_of_origin = stream->next_follows;
  for (cudaStream_t member : ended->streams) {
    member->is_recording = false;
    member->next_follows.clear();
  }
  if (ended->is_invalidated) return cudaErrorStreamCaptureInvalidated;
  if (ended->graph->latest_order().size() < ended->graph->nodes.size()) return cudaErrorStreamCaptureUnjoined;
  *graph = ended->graph.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* launchable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  if (host::machine().refuses_graphs) return cudaErrorMemoryAllocation;
  auto kernels = std::make_shared<std::vector<std::function<void()>>>();
  for (const size_t node : graph->latest_order()) kernels->push_back(graph->nodes[node].work);
  *launchable = new CUgraphExec_st{kernels};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t launchable, cudaStream_t stream) {
  return host::enqueue_outside_graph(stream, [kernels = launchable->kernels] {
    for (const auto& kernel : *kernels) kernel();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t launchable) {
  delete launchable;
  return host::current_gpu() ? cudaSuccess : cudaErrorDeviceUninitialized;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
