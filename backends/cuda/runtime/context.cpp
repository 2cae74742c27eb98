#include "backends/cuda/runtime/context.hpp"

#include <utility>

#include "backends/support/arithmetic.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {

Context::Session::Session(Context& context) : lock_(context.mutex_), context_(context) {
  if (context.session_depth_ == 0) context.gpu_.push();
  ++context.session_depth_;
}

Context::Session::~Session() {
  if (--context_.session_depth_ == 0) context_.gpu_.pop();
}

Context::Context(int index) : gpu_(index) {
  const Session session(*this);
  for (Branch* branch : {&main_, &side_}) {
    check(cudaStreamCreateWithFlags(&branch->stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    check(cudaEventCreateWithFlags(&branch->has_reached, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }
  memory_.emplace(index, main_.stream);
  const std::vector<unsigned> zeros(counter_count);
  constexpr int64_t counter_bytes = counter_count * sizeof(unsigned);
  for (Branch* branch : {&main_, &side_}) {
    branch->counters = static_cast<unsigned*>(allocate(counter_bytes));
    upload(zeros.data(), branch->counters, counter_bytes);
  }
}

cudaStream_t Context::start_launch() {
  launch_deferred();
  if (recording_ == nullptr) {
    ++launch_count_;
    return main_.stream;
  }
  ++recording_->launch_count;
  return current_->stream;
}

void Context::launch_deferred() {
  if (const std::unique_ptr<DeferredWork> work = std::move(deferred_)) work->launch(*this);
}

void Context::refuse_while_recording(const char* action) const {
  if (recording_ != nullptr) fail("{} is not permitted while a graph is recorded", action);
}

void Context::clean_up(const std::function<void()>& work) noexcept {
  if (has_cuda_ended()) return;
  try {
    const Session session(*this);
    work();
  } catch (const Error&) {
    // The context is lost, which other calls report.
  }
}

void* Context::allocate(int64_t bytes) {
  refuse_while_recording("allocating");
  return memory_->allocate(bytes);
}

void Context::release(void* data, int64_t bytes) noexcept {
  clean_up([&] {
    if (recording_ == nullptr) {
      memory_->release(data, bytes);
    } else {
      keep_alive(Block(data, [this, bytes](void* kept) { release(kept, bytes); }));
    }
  });
}

void Context::upload(const void* host, void* data, int64_t bytes) {
  refuse_while_recording("uploading");
  memory_->upload(host, data, bytes);
}

void Context::download(const void* data, void* host, int64_t bytes) {
  refuse_while_recording("downloading");
  if (bytes == 0) return;
  memory_->download(data, host, bytes);
  faults_.report();
}

void Context::synchronize() {
  check(cudaStreamSynchronize(main_.stream), "cudaStreamSynchronize");
  faults_.report();
}

Fault* Context::fault() {
  if (recording_ == nullptr) return faults_.of_this_thread();
  recording_->may_fault = true;
  return recording_->fault.get();
}

void Context::report_faults() {
  if (recording_ == nullptr) synchronize();
}

Context::Block Context::block(int64_t bytes) {
  return {allocate(bytes), [this, bytes](void* data) { release(data, bytes); }};
}

std::vector<void*> Context::workspace(const std::vector<int64_t>& sizes) {
  int64_t total = 0;
  for (const int64_t size : sizes) total += round_up(size, device_alignment);
  Branch& branch = *current_;
  if (total > branch.workspace_bytes) {
    branch.workspace.reset();
    branch.workspace_bytes = 0;
    const int64_t with_headroom = total + total / 4;
    branch.workspace = block(with_headroom);
    branch.workspace_bytes = with_headroom;
  }
  std::vector<void*> parts;
  char* next = static_cast<char*>(branch.workspace.get());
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
    if (recording_ != nullptr) throw MissingTable();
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
  keep_alive(known->second);
  return static_cast<const int32_t*>(known->second.get());
}

}  // namespace tarn::cuda
