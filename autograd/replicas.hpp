#pragma once

#include <tarn/ops/norm.hpp>

#include "backends/communicator.hpp"

namespace tarn {

/// While it lives, this thread's step works on one rank's portion of a batch. Losses give their part of the whole
/// batch's value, so that values and gradients add up over the ranks. Nothing here has a gradient.
class Replicas {
 public:
  Replicas(Communicator& ranks, Portion portion, bool sync_batch_norm);
  Replicas(const Replicas&) = delete;
  Replicas& operator=(const Replicas&) = delete;
  ~Replicas();

  /// Null outside such a step.
  static const Replicas* current();
  /// The same, and null too if batch normalization keeps to each rank's own samples.
  static const Replicas* for_statistics() {
    return current() != nullptr && current()->sync_batch_norm_ ? current() : nullptr;
  }

  /// This rank's share of the samples.
  double share() const { return static_cast<double>(portion_.count) / static_cast<double>(portion_.whole); }
  /// 0 if its only sample is a stand-in, and else 1.
  double presence() const { return portion_.count > 0 ? 1 : 0; }
  /// A count that grows with the samples, for the whole batch.
  int64_t scaled_up(int64_t own) const { return own / std::max<int64_t>(portion_.count, 1) * portion_.whole; }

  /// The sums over the ranks, in one exchange.
  Tensors total(const Tensors& parts) const;
  ops::Moments pooled(const ops::Moments& own) const;
  /// The same as `total` for large tensors, whose exchange overlaps with the work that gives the earlier ones.
  Tensors total_in_buckets(const Tensors& parts) const;

 private:
  Communicator& ranks_;
  Portion portion_;
  bool sync_batch_norm_;
  const Replicas* outer_;
};

}  // namespace tarn
