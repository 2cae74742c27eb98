// One GPU's stream, memory and graphs. All work goes to the one stream, in the order of the lock. Only a graph has a
// second branch.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/cuda/runtime/errors.hpp"
#include "backends/cuda/runtime/faults.hpp"
#include "backends/cuda/runtime/gpu.hpp"
#include "backends/cuda/runtime/memory.hpp"

namespace tarn::cuda {

/// Work that waits to share a launch with what follows it. It starts before anything else does.
class DeferredWork {
 public:
  virtual ~DeferredWork() = default;
  virtual void launch(Context& context) const = 0;
};

/// Its functions need a Session, but for `release`.
class Context {
 public:
  /// The most results that a reduction can split among blocks.
  static constexpr int64_t counter_count = 4096;

  explicit Context(int index);

  /// Holds the lock, with this GPU as the thread's current one.
  class Session {
   public:
    explicit Session(Context& context);
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;
    ~Session();

   private:
    std::lock_guard<std::recursive_mutex> lock_;
    Context& context_;
  };

  const Gpu& gpu() const { return gpu_; }

  /// Counts one kernel or library call, and gives the stream for it.
  cudaStream_t start_launch();
  int64_t launch_count() const { return launch_count_; }
  std::unique_ptr<DeferredWork>& deferred() { return deferred_; }
  void launch_deferred();

  void* allocate(int64_t bytes);
  void release(void* data, int64_t bytes) noexcept;
  void upload(const void* host, void* data, int64_t bytes);
  void download(const void* data, void* host, int64_t bytes);
  void synchronize();

  /// Where the kernel that starts next should leave a fault.
  Fault* fault();
  /// Reports a fault at once, unless the kernels are being recorded; then the next wait of the thread that
  /// replays them does.
  void report_faults();

  /// Parts of these sizes in bytes, which last until the next call.
  std::vector<void*> workspace(const std::vector<int64_t>& sizes);
  /// For `is_last_to_arrive`. They are zero between kernels.
  unsigned* counters() const { return current_->counters; }
  /// These numbers on the device. Equal tables are uploaded once.
  const int32_t* table(const std::vector<int32_t>& entries);

  /// Captures the kernels that `work` starts as a CUDA graph. See Backend::record.
  std::function<void()> record(const std::function<void()>& work);
  bool is_recording() const { return recording_ != nullptr; }
  /// Gives the graph that is being recorded, if any, a share in something that its kernels need.
  void keep_alive(const std::shared_ptr<const void>& needed);

  /// In a graph, the kernels of `work` come after all earlier ones, and run beside the later ones until the next join.
  void run_on_side_branch(const std::function<void()>& work);
  void join_side_branch();

 private:
  using Block = std::shared_ptr<void>;
  /// What kernels that run at the same time cannot share.
  struct Branch {
    cudaStream_t stream = nullptr;
    cudaEvent_t has_reached = nullptr;
    unsigned* counters = nullptr;
    Block workspace;
    int64_t workspace_bytes = 0;
  };
  /// Ends a recording that needs a table which has been dropped since the work ran.
  struct MissingTable {};
  struct Recording {
    std::vector<std::shared_ptr<const void>> needed;
    std::shared_ptr<Fault> fault;
    bool may_fault = false;
    bool is_forked = false;
    int64_t launch_count = 0;
  };

  Block block(int64_t bytes);
  /// CUDA would make a graph node of it, which a replay would repeat on memory that by then holds something else.
  void refuse_while_recording(const char* action) const;
  /// For destructors: nothing happens once CUDA has ended, and nothing is thrown.
  void clean_up(const std::function<void()>& work) noexcept;
  /// Null if a table is missing.
  std::shared_ptr<CUgraph_st> capture(const std::function<void()>& work, Recording& recording);

  Gpu gpu_;
  std::recursive_mutex mutex_;
  int session_depth_ = 0;
  Branch main_;
  Branch side_;
  Branch* current_ = &main_;
  std::optional<DeviceMemory> memory_;
  FaultRecords faults_;
  std::map<std::vector<int32_t>, Block> tables_;
  int64_t table_bytes_ = 0;
  std::unique_ptr<DeferredWork> deferred_;
  int64_t launch_count_ = 0;
  Recording* recording_ = nullptr;  ///< The one in progress.
};

}  // namespace tarn::cuda
