#pragma once

// One step of an optimizer in two parts, so that the guard against non-finite values can come between them.

#include <tarn/optimizers.hpp>

namespace tarn {

class FusedOptimizer;

/// A step that has changed nothing yet. For an optimizer in ordinary ops, it holds the new weights and slots. The fused
/// kernel writes in place, so for that it holds only the gradients.
class PendingUpdate {
 public:
  /// Fails unless every gradient fits its variable.
  PendingUpdate(Optimizer optimizer, Tensors gradients, Variables variables);

  /// Shape (1), and not finite if committing could make a weight or a slot so. `largest_gradient` has that shape too.
  Tensor bound(const Tensor& largest_gradient) const;
  /// What it means if the bound is not finite.
  std::string fault() const;
  /// Changes the weights, the slots and the step count. Call it at most once.
  void commit() const;

 private:
  /// Where this step stands. With gradient accumulation, only some steps update.
  struct Position {
    Tensor updates;    ///< A bool, or none without accumulation.
    Tensor iteration;  ///< The int64 number of earlier updates.

    /// `next` in a step that updates, and `current` in any other.
    Tensor if_updating(const Tensor& next, const Tensor& current) const;
  };

  void compute_with_ops();
  /// The mean gradients since the last update, whose sums it proposes.
  Tensors accumulate_gradients(const Position& position);
  /// The weight's next value, after it has been averaged and perhaps replaced by its average.
  Tensor average_weight(const Variable& weight, const Tensor& next, const Position& position);
  void propose(const Variable& variable, const Tensor& value);
  void propose_slots(const Variables& slots, const Tensors& values, const Position& position);
  /// {learning rate, step size}, as the kernel takes them.
  Tensor kernel_rates() const;
  void run_kernel() const;

  Optimizer optimizer_;
  Tensors gradients_;
  Variables variables_;
  const FusedOptimizer* fused_;  ///< Null without a kernel, which knows neither averages nor accumulation.
  Variables targets_;
  Tensors new_values_;  ///< One for each target.
};

}  // namespace tarn
