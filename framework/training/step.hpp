#pragma once

#include <map>

#include "autograd/capture/plan_cache.hpp"
#include "autograd/ops/collectives.hpp"
#include "backends/core/communicator.hpp"
#include "framework/training/log_names.hpp"
#include "framework/training/logged_means.hpp"
#include "framework/training/resident_samples.hpp"
#include "framework/training/step_guard.hpp"

namespace tarn {

/// What outlives a Stepper, so that the next one replays the same plans.
struct StepState {
  struct Mode {
    std::shared_ptr<capture::PlanCache> plans;
    /// float64: the samples, the steps, each loss times its batch's size, and then the sums of each metric.
    Variable totals;
    LoggedMeans logged;  ///< What the model's own step logs besides.
  };
  std::array<Mode, 2> modes;  ///< For testing and for training.
  StepGuard guard;
  std::vector<int64_t> metric_sizes;
};

/// Runs a compiled model on batches, and keeps the running loss and metrics on its device.
class Stepper {
 public:
  /// With `ranks`, each step is one of all of them together, and so are the logs.
  Stepper(const Model& model, bool training, Communicator* ranks = nullptr, bool sync_batch_norm = true);

  /// A training step that would make a weight NaN or infinite changes nothing, and neither does any after it.
  void run(const Samples& batch) { run(batch, BatchShard(nullptr, batch.count())); }
  /// `batch` is this rank's shard, or a stand-in sample.
  void run(const Samples& batch, const BatchShard& shard);
  /// The step gathers its batch from `data`, which must be the same at each call.
  void run(const ResidentSamples& data, const BatchRows& batch);

  struct Forward {
    Tensors outputs;
    Tensors losses;  ///< The total, and then each output's own if there are several.
  };
  /// On ranks, each loss is this rank's part of the whole batch's.
  Forward forward(const Samples& batch, const BatchShard& shard) const;
  /// The same for outputs that have been computed already. `terms` are the regularizers' penalties.
  Forward with_losses(const Samples& batch, const Tensors& outputs, Tensors terms, const BatchShard& shard) const;

  /// Runs the model's own `train_step` op by op, and takes back its assignments. That builds the layers and the slots
  /// that a checkpoint needs, and gives a warning for each thing that the step uses and the model does not keep.
  std::vector<std::string> rehearse(const Samples& batch) const;

  /// These wait for the device.
  std::optional<std::string> fault() const { return state_->guard.fault(); }
  int64_t steps() const;
  /// Over the batches since the last reset, each weighted by its size.
  Logs logs() const;
  void reset();

  std::vector<std::string> log_names() const;
  /// The running sums, for a checkpoint.
  Tensors state() const;
  void restore(const Tensors& saved);
  LoggedMeans& logged_means() const { return mode_->logged; }

 private:
  using PlansPtr = std::shared_ptr<capture::PlanCache>;

  /// `batch_of` makes the samples from `inputs`, within the step. `plans` may be null at first.
  void run_step(const std::function<Samples(const Tensors&)>& batch_of, const Tensors& inputs, const BatchShard& shard,
                PlansPtr& plans);
  Tensor counts_of(const BatchShard& shard) const;
  Tensor sums_of(const Samples& batch, const Forward& result, const BatchShard& shard) const;
  void add_to_totals(const Tensor& sums) const;
  void test(const Samples& batch, const BatchShard& shard) const;
  void train(const Samples& batch, const BatchShard& shard) const;
  void run_own_step(const Samples& batch, const BatchShard& shard) const;
  std::vector<double> totals() const;

  Model model_;
  bool is_training_;
  bool has_own_step_;
  std::shared_ptr<StepState> state_;
  StepState::Mode* mode_;
  std::vector<Loss> losses_;
  std::vector<double> loss_weights_;
  std::vector<std::string> loss_names_;
  std::vector<LoggedMetric> metrics_;
  Communicator* ranks_;
  bool sync_batch_norm_;
  /// By the size of the whole batch, on which a rank's step depends beyond its own shapes.
  std::map<int64_t, PlansPtr> shared_plans_;
  /// Likewise, or all under 0 without ranks. They hold the data, so they end with this Stepper.
  std::map<int64_t, PlansPtr> gathering_plans_;
  capture::Round round_;
};

/// The logs of one pass over checked data.
Logs test_all(const Model& model, const Dataset& data, int64_t batch_size, Communicator* ranks);

}  // namespace tarn
