#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "backends/core/communicator.hpp"
#include "framework/training/samples.hpp"

namespace tarn {

/// One pass over a dataset. Unless that is in memory, a thread fetches batches ahead of their use.
class Batches {
 public:
  struct Batch {
    Samples samples;
    BatchShard shard;
    int64_t end = 0;  ///< The samples of the pass up to and with this batch.
  };

  /// It starts at `first` of `order`, or of the dataset's own order if that is empty. With `ranks`, each batch is
  /// this rank's share. `data` has been through `check_dataset`.
  Batches(Model model, Dataset data, int64_t batch_size, Communicator* ranks, std::vector<int64_t> order = {},
          int64_t first = 0);
  Batches(const Batches&) = delete;
  Batches& operator=(const Batches&) = delete;
  ~Batches();

  /// Nothing at the end. An error in fetching a batch is thrown when that batch is due.
  std::optional<Batch> next();

 private:
  struct Fetched {
    Examples examples;
    std::vector<int64_t> rows;
    BatchShard shard;
    std::exception_ptr error;
  };

  Fetched fetch(int64_t first) const;
  void fetch_ahead(int64_t first);

  Model model_;
  Dataset data_;
  int64_t size_;
  int64_t batch_size_;
  Communicator* ranks_;
  std::vector<int64_t> order_;
  int64_t done_;
  bool are_targets_checked_;

  std::mutex mutex_;  ///< Guards the two below.
  std::deque<Fetched> ready_;
  bool is_cancelled_ = false;
  std::condition_variable changed_;
  std::thread fetcher_;
};

/// Checks what can be checked before training: the shapes of a sample, and all the labels if they are at hand.
void check_dataset(const Model& model, const Dataset& data);

}  // namespace tarn
