// The processes of one training job. The MPI plug-in implements this.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace tarn {

/// Every rank must make the same calls of `broadcast` and `sum` in the same order, and likewise of `start_sum`.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// This rank's part of the cores that it may run on.
  virtual int cores() const = 0;

  /// Rank 0's bytes.
  virtual std::string broadcast(std::string bytes) = 0;
  /// A blocking all-reduce, in place: every rank gets the sum over all ranks.
  virtual void sum(std::span<double> values) = 0;

  /// Starts a non-blocking all-reduce, in place. Unfinished ones only advance in `poll` and `sum`.
  virtual void start_sum(void* values, int64_t count, bool is_double) = 0;
  virtual void poll() = 0;
  /// Waits for every all-reduce that was started.
  virtual void finish_sums() = 0;

  /// Others may be waiting for this rank, so its exit must end the whole job.
  virtual void note_failure() = 0;
};

/// Loads the plug-in and joins the job, at the first call.
Communicator& communicator();

}  // namespace tarn
