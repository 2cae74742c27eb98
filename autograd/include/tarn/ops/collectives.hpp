// Ops over the ranks of a distributed `fit`, each of which holds a shard of every batch.
#pragma once

#include <tarn/tensor.hpp>

namespace tarn {

class Communicator;

/// One rank's part of a batch, and the ranks that hold the rest. A layer finds it in `CallOptions::shard`.
/// A rank without samples still runs each step, on one stand-in sample that counts for nothing.
class BatchShard {
 public:
  /// A whole batch, in a process that works alone.
  BatchShard() = default;
  /// This rank's part of `batch_size` samples: the parts differ by at most one. Without `ranks`, it is all of them.
  BatchShard(Communicator* ranks, int64_t batch_size);

  bool is_distributed() const { return ranks_ != nullptr; }
  bool has_samples() const { return sample_count_ > 0; }
  /// This rank's fraction of the samples.
  double share() const { return static_cast<double>(sample_count_) / static_cast<double>(batch_size_); }

  int64_t first_sample() const { return first_sample_; }
  int64_t sample_count() const { return sample_count_; }
  /// Over all ranks.
  int64_t batch_size() const { return batch_size_; }

  /// For tarn's own code.
  Communicator* ranks() const { return ranks_; }

 private:
  Communicator* ranks_ = nullptr;
  int64_t first_sample_ = 0;
  int64_t sample_count_ = 1;
  int64_t batch_size_ = 1;
};

namespace ops {

/// The sum of `x` over the ranks that have samples, or `x` itself in a process that works alone. Every rank must make
/// the same calls in the same order. It has a gradient, so a layer can use statistics of the whole batch:
///
///     const Tensor batch_mean = ops::all_reduce(ops::mean(x, 0) * options.shard.share(), options.shard);
Tensor all_reduce(const Tensor& x, const BatchShard& shard);

}  // namespace ops
}  // namespace tarn
