// For a training loop of your own: batches of a Dataset, and a checkpoint from which the loop resumes bit for bit.
#pragma once

#include <tarn/dataset.hpp>
#include <tarn/layer.hpp>
#include <tarn/ops/random.hpp>
#include <tarn/optimizers.hpp>

#include <iterator>

namespace tarn {

struct BatchOptions {
  int64_t batch_size = 32;
  bool shuffle = false;  ///< Gives each epoch an order of its own, which depends only on `seed` and the epoch.
  int64_t seed = 0;
  bool drop_remainder = false;  ///< Leaves out a last batch that would be smaller than the others.
};

/// Where a BatchIterator stands.
struct BatchPosition {
  int64_t epoch = 0;
  int64_t samples_done = 0;  ///< In that epoch.
};

/// A handle to a position in a dataset. Each range-for runs from there to the end of the epoch:
///
///     const BatchIterator batches(data, {.batch_size = 64, .shuffle = true});
///     while (batches.epoch() < 10) {
///       for (const Examples& batch : batches) step(batch);
///     }
///
/// A batch counts as done once it has been handed out. Unless the data is in memory, a thread fetches batches ahead.
class BatchIterator {
 public:
  explicit BatchIterator(const Dataset& data, const BatchOptions& options = {});

  /// The next batch. At the end of an epoch it gives nothing, and moves to the start of the next.
  std::optional<Examples> next() const;

  int64_t epoch() const { return position().epoch; }
  BatchPosition position() const;
  void seek(const BatchPosition& position) const;
  int64_t batches_per_epoch() const;
  const Dataset& data() const;
  const BatchOptions& options() const;

  /// What a range-for holds.
  class Cursor {
   public:
    explicit Cursor(const BatchIterator& batches) : batches_(&batches), batch_(batches.next()) {}
    const Examples& operator*() const { return batch_.value(); }
    Cursor& operator++() {
      batch_ = batches_->next();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    const BatchIterator* batches_;
    std::optional<Examples> batch_;
  };
  Cursor begin() const { return Cursor(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct CheckpointEntry;

/// Named parts of a training's state, which are saved to one file and restored from it together. The state of
/// `set_random_seed` is always among them.
///
///     LoopCheckpoint checkpoint;
///     checkpoint.add("model", model).add("adam", optimizer, model).add("batches", batches).add("steps", &steps);
///     checkpoint.restore_if_present("run.tarn");
class LoopCheckpoint {
 public:
  /// The weights and random streams of a layer or model, which must be built before `restore`. A model brings its
  /// compiled optimizer and those of `add_optimizer`.
  LoopCheckpoint& add(const std::string& name, const Layer& layer);
  /// The step count, the learning rate, and the slots for the weights that it trains, frozen or not.
  LoopCheckpoint& add(const std::string& name, const Optimizer& optimizer, const Layer& trained);
  LoopCheckpoint& add(const std::string& name, const Optimizer& optimizer, const Variables& trained);
  LoopCheckpoint& add(const std::string& name, const Variable& variable);
  LoopCheckpoint& add(const std::string& name, const random::SeedGenerator& generator);
  /// Its position. The number of samples and the shuffling must stay the same; the batch size may change.
  LoopCheckpoint& add(const std::string& name, const BatchIterator& batches);
  /// The number must outlive the checkpoint.
  LoopCheckpoint& add(const std::string& name, int64_t* counter);
  LoopCheckpoint& add(const std::string& name, double* number);

  /// A crash, a full disk, or a weight that is NaN or infinite leaves the earlier file whole.
  void save(const std::string& path) const;
  /// The file must have the same names, for things of the same kinds, settings and shapes. Otherwise the error names
  /// the first that differs, and nothing changes.
  void restore(const std::string& path) const;
  /// The same, but false if there is no such file.
  bool restore_if_present(const std::string& path) const;

 private:
  LoopCheckpoint& add_entry(CheckpointEntry entry);

  std::vector<std::shared_ptr<const CheckpointEntry>> entries_;
};

}  // namespace tarn
