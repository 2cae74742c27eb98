// One GPU's stream, memory and library handles. All work goes to the one stream, in the order of the lock.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace tarn::cuda {

/// Any status but success is an Error that names `call`.
void check(cudaError_t status, const char* call);

/// A size that a library takes as an int.
int narrow(int64_t size, const char* what);

/// What a kernel leaves in host memory when it meets bad data.
struct Fault {
  enum Kind : int64_t { none, index, division };
  Kind kind;
  int64_t value;
  int64_t limit;
};

class Context {
 public:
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
    int previous_ = 0;
    int own_;
  };

  int index() const { return index_; }
  const std::string& description() const { return description_; }
  cudaStream_t stream() const { return stream_; }
  bool allows_tf32() const { return allows_tf32_; }
  Fault* fault() const { return fault_; }

  void* allocate(int64_t bytes);
  void release(void* data) noexcept;
  /// Returns as soon as the bytes are in pinned memory.
  void upload(const void* host, void* data, int64_t bytes);
  void download(const void* data, void* host, int64_t bytes);
  void synchronize();
  /// Reports a fault at once, unless the kernels are being recorded; then the next wait does.
  void report_faults();

  /// Parts of these sizes in bytes, which last until the next call.
  std::vector<void*> workspace(const std::vector<int64_t>& sizes);
  /// These numbers on the device. Equal tables are uploaded once.
  const int32_t* table(const std::vector<int32_t>& entries);

  /// Captures the kernels that `work` starts as a CUDA graph. See Backend::record.
  std::function<void()> record(const std::function<void()>& work);

 private:
  using Block = std::shared_ptr<void>;
  /// Ends a recording that needs a table which has been dropped since the work ran.
  struct MissingTable {};
  struct Staging {
    char* bytes = nullptr;
    cudaEvent_t is_read = nullptr;
  };
  static constexpr int64_t staging_bytes = int64_t{4} << 20;

  Block block(int64_t bytes);
  void switch_staging();

  int index_;
  bool allows_tf32_;
  std::string description_;
  std::recursive_mutex mutex_;
  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  Fault* fault_ = nullptr;
  std::array<Staging, 2> staging_;  ///< The first is being filled while the device may still read the second.
  int64_t staged_ = 0;
  Block workspace_;
  int64_t workspace_bytes_ = 0;
  std::map<std::vector<int32_t>, Block> tables_;
  int64_t table_bytes_ = 0;
  std::vector<Block>* recorded_blocks_ = nullptr;  ///< What the recording in progress must keep alive.
};

}  // namespace tarn::cuda
