#pragma once

#include <tarn/tree.hpp>

#include <memory>

namespace tarn {

namespace capture {
class PlanCache;
}

/// A step of your own that runs as the steps of `fit` and `predict` do: it is recorded once for each set of input
/// shapes, optimised, and from then on replayed in memory that is planned once. On the cpu, a replay treats denormal
/// numbers as zero.
///
/// The step may read and assign Variables, and use tapes, transforms and optimizers. Its C++ code runs only while it is
/// recorded, so whatever changes between calls must be an input or a Variable. A step that reads a value, as `item()`
/// does, or draws random numbers without a seed, runs op by op instead, and `why_eager` says why. So does one that is
/// called under a tape or vmap. The step may build layers at its first call, and it follows `set_trainable` and `to`.
class CapturedStep {
 public:
  explicit CapturedStep(TensorFunction step);

  /// Safe to call from many threads, if the step assigns no Variable.
  Tensors operator()(const Tensors& inputs) const;

  /// Why the latest recording was given up; empty if it was not.
  std::string why_eager() const;

 private:
  TensorFunction step_;
  std::shared_ptr<capture::PlanCache> plans_;
};

/// Whether any step is captured; they are at the start. Without capture, errors surface in the op that causes them.
void set_capture_enabled(bool enabled);

}  // namespace tarn
