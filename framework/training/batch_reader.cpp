#include "framework/training/batch_reader.hpp"

#include <tarn/ops/random.hpp>

#include "backends/support/fail.hpp"
#include "backends/support/parallel.hpp"

namespace tarn {

BatchRows rows_of_batch(const std::vector<int64_t>& order, int64_t first, int64_t count, Communicator* ranks) {
  BatchRows batch{{}, BatchShard(ranks, count)};
  // A rank without samples still takes part in the step, with one sample that counts for nothing.
  const int64_t start = first + std::min(batch.shard.first_sample(), count - 1);
  const int64_t end = start + std::max<int64_t>(batch.shard.sample_count(), 1);
  for (int64_t i = start; i < end; ++i) batch.rows.push_back(order.empty() ? i : order[i]);
  return batch;
}

BatchReader::BatchReader(Dataset data, int64_t batch_size, Communicator* ranks, std::vector<int64_t> order,
                         int64_t first)
    : data_(std::move(data)),
      size_(data_.size()),
      batch_size_(std::min(batch_size, size_)),
      ranks_(ranks),
      order_(std::move(order)),
      done_(first) {
  check_batch_size(batch_size);
  if (!data_.impl().is_in_memory()) fetcher_ = std::thread([this, first] { fetch_ahead(first); });
}

BatchReader::~BatchReader() {
  if (!fetcher_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
  }
  changed_.notify_all();
  fetcher_.join();
}

BatchReader::Fetched BatchReader::fetch(int64_t first) const {
  BatchRows batch = rows_of_batch(order_, first, std::min(batch_size_, size_ - first), ranks_);
  Fetched fetched{{}, std::move(batch.rows), batch.shard, nullptr};
  try {
    fetched.examples = data_.get(fetched.rows);
  } catch (...) {
    fetched.error = std::current_exception();
  }
  return fetched;
}

void BatchReader::fetch_ahead(int64_t first) {
  constexpr size_t most_ready = 4;
  // A second team of OpenMP threads would fight the step's own.
  const SerialScope serial;
  for (; first < size_; first += batch_size_) {
    Fetched fetched = fetch(first);
    std::unique_lock lock(mutex_);
    ready_.push_back(std::move(fetched));
    changed_.notify_all();
    changed_.wait(lock, [&] { return ready_.size() < most_ready || is_cancelled_; });
    if (is_cancelled_) return;
  }
}

BatchReader::Fetched BatchReader::take_ready() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !ready_.empty(); });
  Fetched fetched = std::move(ready_.front());
  ready_.pop_front();
  changed_.notify_all();
  return fetched;
}

std::optional<BatchReader::Fetched> BatchReader::next() {
  if (done_ >= size_) return std::nullopt;
  Fetched fetched = fetcher_.joinable() ? take_ready() : fetch(done_);
  if (fetched.error) std::rethrow_exception(fetched.error);
  done_ += fetched.shard.batch_size();
  return fetched;
}

std::vector<int64_t> shuffled_order(int64_t size, int64_t seed, int64_t epoch) {
  const Tensor key({3}, std::vector<int64_t>{seed, epoch, 0}, Device::host());
  return random::permutation(size, key, Device::host()).to_vector<int64_t>();
}

void check_batch_size(int64_t batch_size) {
  if (batch_size < 1) fail("batch_size must be at least 1, got {}", batch_size);
}

}  // namespace tarn
