// The exchanges that tarn's own training makes. They have no gradients, and take a stand-in sample like any other.
#pragma once

#include <tarn/ops/collectives.hpp>
#include <tarn/ops/norm.hpp>

namespace tarn {

/// The sums over the ranks, in one exchange. A process that works alone gets `parts` back.
Tensors all_reduce_together(const Tensors& parts, const BatchShard& shard);
/// The same for large tensors, whose exchange overlaps with the work that gives the earlier ones.
Tensors all_reduce_in_buckets(const Tensors& parts, const BatchShard& shard);
/// The whole batch's mean and variance, from each rank's own.
ops::Moments pool_moments(const ops::Moments& own, const BatchShard& shard);

/// Lives while a user's layer is called. Such a layer may use `ops::batch_norm_training`, or call an inner layer with
/// options of its own making, without passing its shard on. The statistics must still be those of the whole batch.
class InheritedShard {
 public:
  explicit InheritedShard(const BatchShard& shard);
  InheritedShard(const InheritedShard&) = delete;
  InheritedShard& operator=(const InheritedShard&) = delete;
  ~InheritedShard();

  static BatchShard current();

 private:
  BatchShard outer_;
};

}  // namespace tarn
