#include "framework/training/batches.hpp"

#include "backends/support/fail.hpp"
#include "backends/support/parallel.hpp"
#include "framework/training/losses/targets.hpp"

namespace tarn {

Batches::Batches(Model model, Dataset data, int64_t batch_size, Communicator* ranks, std::vector<int64_t> order,
                 int64_t first)
    : model_(std::move(model)),
      data_(std::move(data)),
      size_(data_.size()),
      batch_size_(std::min(batch_size, size_)),
      ranks_(ranks),
      order_(std::move(order)),
      done_(first),
      are_targets_checked_(!data_.impl().all_targets().empty()) {
  check_batch_size(batch_size);
  if (!data_.impl().is_in_memory()) fetcher_ = std::thread([this, first] { fetch_ahead(first); });
}

Batches::~Batches() {
  if (!fetcher_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
  }
  changed_.notify_all();
  fetcher_.join();
}

Batches::Fetched Batches::fetch(int64_t first) const {
  const int64_t whole = std::min(batch_size_, size_ - first);
  Fetched fetched{{}, {}, BatchShard(ranks_, whole), nullptr};
  // A rank without a share still takes part in the step, with one sample that counts for nothing.
  const int64_t start = first + std::min(fetched.shard.first_sample(), whole - 1);
  for (int64_t i = start; i < start + std::max<int64_t>(fetched.shard.sample_count(), 1); ++i)
    fetched.rows.push_back(order_.empty() ? i : order_[i]);
  try {
    fetched.examples = data_.get(fetched.rows);
  } catch (...) {
    fetched.error = std::current_exception();
  }
  return fetched;
}

void Batches::fetch_ahead(int64_t first) {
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

std::optional<Batches::Batch> Batches::next() {
  if (done_ >= size_) return std::nullopt;
  Fetched fetched;
  if (fetcher_.joinable()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty(); });
    fetched = std::move(ready_.front());
    ready_.pop_front();
    changed_.notify_all();
  } else {
    fetched = fetch(done_);
  }
  if (fetched.error) std::rethrow_exception(fetched.error);
  done_ += fetched.shard.batch_size();
  const Examples& examples = fetched.examples;
  const Samples samples = fitted_samples(model_, examples.x, examples.y, examples.sample_weight);
  if (!are_targets_checked_)
    check_targets(model_, samples.y, [&](int64_t i) { return data_.impl().source_of(fetched.rows[i]); });
  return Batch{samples, fetched.shard, done_};
}

void check_dataset(const Model& model, const Dataset& data) {
  if (data.size() < 1) fail("x has no rows");
  const Examples first = data.get(0, 1);
  // With the dataset's size in front, a message shows the shape of all the data.
  fitted_samples(model, as_placeholders(first.x, data.size()), as_placeholders(first.y, data.size()),
                 as_placeholders(first.sample_weight, data.size()));
  const Tensors targets = data.impl().all_targets();
  if (!targets.empty()) check_targets(model, targets, [&](int64_t row) { return data.impl().source_of(row); });
}

}  // namespace tarn
