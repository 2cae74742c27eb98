#include "framework/training/distributed.hpp"

#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/ops/common.hpp"
#include "framework/training/batches.hpp"
#include "framework/training/checkpoints/checkpoint.hpp"
#include "framework/training/losses/targets.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn::distributed {
namespace {

/// Whether two results differ by more than rounding, even where a deep network has magnified it.
bool differ_clearly(const Tensor& got, const Tensor& expected) {
  constexpr double rounding = 2e-3;
  if (got.shape() != expected.shape()) return true;
  const auto norm = [](const Tensor& x) { return std::sqrt(ops::sum(ops::square(x)).item<double>()); };
  return is_floating(got.dtype()) && norm(got - expected) > rounding * norm(expected);
}

/// Whether this rank's shard of `batch` gives other outputs than its rows of the whole, or all give another loss.
bool sharding_changes_results(Communicator& ranks, const Model& model, const Stepper& stepper, const Samples& batch) {
  const NoGradient no_gradient;
  const Substitution unchanged({}, {}, model.device(), model.dtype());
  const int64_t whole = batch.count();
  const BatchShard shard(&ranks, whole);
  const int64_t first = std::min(shard.first_sample(), whole - 1);
  const int64_t last = first + std::max<int64_t>(shard.sample_count(), 1);
  const Stepper::Forward alone = stepper.forward(batch, BatchShard(nullptr, whole));
  const Stepper::Forward shared = stepper.forward(batch.rows(first, last), shard);

  if (differ_clearly(all_reduce_together({shared.losses[0]}, shard)[0], alone.losses[0])) return true;
  for (size_t i = 0; i < alone.outputs.size() && shard.has_samples(); ++i) {
    const Tensor& expected = alone.outputs[i];
    if (expected.rank() == 0 || expected.shape()[0] % whole != 0) continue;
    const int64_t rows_per_sample = expected.shape()[0] / whole;
    const Tensor own_rows = ops::slice(expected, {{first * rows_per_sample, last * rows_per_sample}});
    if (differ_clearly(shared.outputs[i], own_rows)) return true;
  }
  return false;
}

}  // namespace

void check_ranks_agree(Communicator& ranks, const FitState& state, const FitOptions& options) {
  const std::optional<Dataset>& validation = state.training.validation;
  Config own = identity_of(state);
  own.set("number of validation samples", validation ? validation->size() : 0);
  own.set("batch size, epochs or other options",
          Config::list({options.batch_size, options.epochs, options.sync_batch_norm, options.checkpoint_dir.empty()}));
  const Config chiefs = Config::parse(ranks.broadcast(own.dump()));
  for (const auto& [key, value] : own.members()) {
    std::vector<bool> differs(ranks.size());
    differs[ranks.rank()] = value != chiefs[key];
    differs = on_any_rank(&ranks, differs);
    const auto first = std::find(differs.begin(), differs.end(), true) - differs.begin();
    if (first < ranks.size()) {
      fail("ranks 0 and {} differ in their {}; give every rank the same model, data and options", first, key);
    }
  }
}

void broadcast_state(Communicator& ranks, FitState& state) {
  const bool is_chief = state.training.is_chief;
  const std::string bytes = ranks.broadcast(is_chief ? state_bytes(state) : "");
  if (!is_chief) restore_state(state, bytes);
}

void warn_if_samples_mix(Communicator& ranks, FitState& state, int64_t batch_size) {
  const Model& model = state.training.model;
  const Dataset& data = state.training.data;
  // Enough for each rank to get several samples, and for the shards to differ in size.
  const int64_t uneven_count = 2 * int64_t{ranks.size()} + 1;
  const RandomState earlier = random_state();  // One process would not draw for this trial.
  const Examples first = data.get(0, std::min({uneven_count, batch_size, data.size()}));
  const Samples samples = fitted_samples(model, first.x, first.y, first.sample_weight);
  check_targets(model, samples.y, [&](int64_t row) { return data.impl().source_of(row); });
  const bool differs = sharding_changes_results(ranks, model, state.stepper, samples.on(model.device()));
  set_random_state(earlier);
  if (!on_any_rank(&ranks, {differs})[0]) return;
  state.training.warn(
      "the model or its loss mixes the samples of a batch, and each rank sees only its own shard, so the results "
      "will differ from those of one process; use ops::all_reduce there");
}

void average_changes(const Variables& statistics, const Tensors& earlier, const BatchShard& shard) {
  std::vector<size_t> averaged;
  Tensors changes;
  for (size_t i = 0; i < statistics.size(); ++i) {
    if (!is_floating(earlier[i].dtype())) continue;
    averaged.push_back(i);
    changes.push_back((statistics[i] - earlier[i]) * shard.share());
  }
  if (changes.empty()) return;
  changes = all_reduce_together(changes, shard);
  for (size_t n = 0; n < averaged.size(); ++n) statistics[averaged[n]].assign(earlier[averaged[n]] + changes[n]);
}

std::vector<bool> on_any_rank(Communicator* ranks, const std::vector<bool>& conditions) {
  std::vector<double> counts(conditions.begin(), conditions.end());
  if (ranks != nullptr) ranks->sum(counts);
  return {counts.begin(), counts.end()};
}

void barrier(Communicator* ranks) { on_any_rank(ranks, {false}); }

}  // namespace tarn::distributed
