// The part of Context that records and replays CUDA graphs.

#include <utility>

#include "backends/cuda/runtime/context.hpp"

namespace tarn::cuda {
namespace {

/// While a graph is recorded, this adds an edge to it.
void order_streams(cudaStream_t earlier, cudaEvent_t event, cudaStream_t later) {
  check(cudaEventRecord(event, earlier), "cudaEventRecord");
  check(cudaStreamWaitEvent(later, event, cudaEventWaitDefault), "cudaStreamWaitEvent");
}

}  // namespace

void Context::keep_alive(const std::shared_ptr<const void>& needed) {
  if (recording_ != nullptr) recording_->needed.push_back(needed);
}

void Context::run_on_side_branch(const std::function<void()>& work) {
  launch_deferred();
  if (recording_ != nullptr) {
    order_streams(main_.stream, main_.has_reached, side_.stream);
    recording_->is_forked = true;
  }
  // Also outside a graph, so that the branch's workspace has its size by the time that one is recorded.
  current_ = &side_;
  try {
    work();
    launch_deferred();
  } catch (...) {
    current_ = &main_;
    throw;
  }
  current_ = &main_;
}

void Context::join_side_branch() {
  if (recording_ == nullptr || !std::exchange(recording_->is_forked, false)) return;
  order_streams(side_.stream, side_.has_reached, main_.stream);
}

std::shared_ptr<CUgraph_st> Context::capture(const std::function<void()>& work, Recording& recording) {
  check(cudaStreamBeginCapture(main_.stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  recording_ = &recording;
  std::exception_ptr error;
  bool is_whole = true;
  try {
    work();
    launch_deferred();
    join_side_branch();
  } catch (const MissingTable&) {
    is_whole = false;
  } catch (...) {
    error = std::current_exception();
  }
  recording_ = nullptr;
  deferred_.reset();

  // This ends the capture on the side branch too, with an error if that was not joined.
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(main_.stream, &graph);
  std::shared_ptr<CUgraph_st> owner;
  if (graph != nullptr) owner.reset(graph, cudaGraphDestroy);
  if (error || !is_whole) cudaGetLastError();
  if (error) std::rethrow_exception(error);
  if (!is_whole) return nullptr;
  check(status, "cudaStreamEndCapture");
  return owner;
}

/// The work has just run, so the workspaces are large enough.
std::function<void()> Context::record(const std::function<void()>& work) {
  Recording recording{{main_.workspace, side_.workspace}, faults_.make()};
  const std::shared_ptr<CUgraph_st> graph = capture(work, recording);
  if (!graph) return nullptr;

  cudaGraphExec_t made = nullptr;
  check(cudaGraphInstantiateWithFlags(&made, graph.get(), 0), "cudaGraphInstantiateWithFlags");
  const auto destroy = [this](cudaGraphExec_t old) { clean_up([old] { cudaGraphExecDestroy(old); }); };
  return [this, recording, launchable = std::shared_ptr<CUgraphExec_st>(made, destroy)] {
    const Session session(*this);
    check(cudaGraphLaunch(launchable.get(), main_.stream), "cudaGraphLaunch");
    launch_count_ += recording.launch_count;
    if (recording.may_fault) pass_on_fault(*this, recording.fault.get(), fault());
  };
}

}  // namespace tarn::cuda
