#pragma once

// Ops that combine values over the ranks of a job. None of them has a gradient.

#include <tarn/ops/norm.hpp>

#include <optional>

#include "backends/core/communicator.hpp"

namespace tarn {

/// One rank's part of a batch, and the ranks that hold the rest. A rank without samples still runs each step, on one
/// stand-in sample that counts for nothing.
class Shard {
 public:
  Shard(Communicator& ranks, Portion portion) : ranks_(&ranks), portion_(portion) {}

  /// This rank's fraction of the samples.
  double share() const { return static_cast<double>(portion_.count) / static_cast<double>(portion_.whole); }
  bool has_samples() const { return portion_.count > 0; }

  /// The sums over the ranks, in one exchange.
  Tensors all_reduce(const Tensors& parts) const;
  /// The same for large tensors, whose exchange overlaps with the work that gives the earlier ones.
  Tensors all_reduce_in_buckets(const Tensors& parts) const;
  /// The whole batch's mean and variance, from each rank's own.
  ops::Moments pooled(const ops::Moments& own) const;

 private:
  Communicator* ranks_;
  Portion portion_;
};

/// While it lives, `ops::batch_norm_training` on this thread takes its statistics from the whole batch. A user's layer
/// calls that op without a word about ranks, so the shard cannot be an argument.
class SharedStatistics {
 public:
  explicit SharedStatistics(std::optional<Shard> shard);
  SharedStatistics(const SharedStatistics&) = delete;
  SharedStatistics& operator=(const SharedStatistics&) = delete;
  ~SharedStatistics();

  static std::optional<Shard> current();

 private:
  std::optional<Shard> outer_;
};

}  // namespace tarn
