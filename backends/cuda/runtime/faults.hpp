// A kernel cannot throw, so one that meets bad data leaves a record in host memory, which is read after the next wait.
// Threads share a GPU's stream, so each has a record of its own. A graph's kernels write the graph's record, and one
// more kernel then passes it on to the thread that launched the graph.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace tarn::cuda {

class Context;

struct Fault {
  enum Kind : int64_t { none, index, division };
  Kind kind;
  int64_t value;
  int64_t limit;
};

/// The records of one GPU, which must be the current one. It lives as long as the process.
class FaultRecords {
 public:
  FaultRecords();

  std::shared_ptr<Fault> make();
  Fault* of_this_thread();
  /// Throws this thread's fault, or else one that an ended thread never heard of. No kernel may be pending.
  void report();

 private:
  std::shared_ptr<Fault>* find_own() const;

  pthread_key_t own_{};
  std::mutex mutex_;               ///< Guards the two below.
  std::vector<Fault*> abandoned_;  ///< A pending kernel may still write them.
  std::vector<Fault*> unused_;
};

/// Starts a kernel that moves the fault, if there is one.
void pass_on_fault(Context& context, Fault* from, Fault* to);

}  // namespace tarn::cuda
