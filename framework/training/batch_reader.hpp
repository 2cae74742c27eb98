#pragma once

#include <tarn/dataset.hpp>
#include <tarn/ops/collectives.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace tarn {

/// A rank's part of a batch.
struct BatchRows {
  std::vector<int64_t> rows;
  BatchShard shard;
};

/// Of the batch of `count` samples that starts at `first` of `order`, or of the dataset's own order if that is empty.
BatchRows rows_of_batch(const std::vector<int64_t>& order, int64_t first, int64_t count, Communicator* ranks);

/// One pass over a dataset. Unless that is in memory, a thread fetches batches ahead of their use.
class BatchReader {
 public:
  struct Fetched {
    Examples examples;
    std::vector<int64_t> rows;  ///< Of `examples` in the dataset.
    BatchShard shard;
    std::exception_ptr error;
  };

  /// It starts at `first` of `order`, or of the dataset's own order if that is empty. With `ranks`, each batch is
  /// this rank's shard.
  BatchReader(Dataset data, int64_t batch_size, Communicator* ranks, std::vector<int64_t> order, int64_t first);
  BatchReader(const BatchReader&) = delete;
  BatchReader& operator=(const BatchReader&) = delete;
  ~BatchReader();

  /// Nothing at the end. An error in fetching a batch is thrown when that batch is due.
  std::optional<Fetched> next();
  /// The samples of the pass up to and with the latest batch, on all ranks together.
  int64_t samples_done() const { return done_; }

 private:
  Fetched fetch(int64_t first) const;
  void fetch_ahead(int64_t first);
  Fetched take_ready();

  Dataset data_;
  int64_t size_;
  int64_t batch_size_;
  Communicator* ranks_;
  std::vector<int64_t> order_;
  int64_t done_;

  std::mutex mutex_;  ///< Guards the two below.
  std::deque<Fetched> ready_;
  bool is_cancelled_ = false;
  std::condition_variable changed_;
  std::thread fetcher_;
};

/// The numbers from 0 to size - 1, in an order that depends only on the seed and the epoch.
std::vector<int64_t> shuffled_order(int64_t size, int64_t seed, int64_t epoch);

void check_batch_size(int64_t batch_size);

}  // namespace tarn
