// What a `fit` on several ranks does beyond one process's work. Every rank must call each function at the same point.
//
// A step itself needs little: each rank takes its BatchShard, scales its loss by its share, and all-reduces the
// gradients and the running sums.
#pragma once

#include <tarn/ops/collectives.hpp>
#include <tarn/training.hpp>

namespace tarn {
struct FitState;
}

namespace tarn::distributed {

/// Fails, on every rank, unless all have the same model, number of samples and options.
void check_ranks_agree(Communicator& ranks, const FitState& state, const FitOptions& options);

/// Gives every rank the weights, the optimizer and the progress of rank 0.
void broadcast_state(Communicator& ranks, FitState& state);

/// Runs a few samples both whole and in shards, and warns if the results differ. No variable changes.
void warn_if_samples_mix(Communicator& ranks, FitState& state, int64_t batch_size);

/// Moving statistics that each rank has updated from its own samples, starting at `earlier`, become the same on all.
void average_changes(const Variables& statistics, const Tensors& earlier, const BatchShard& shard);

/// For each condition, whether it holds on any rank. Without `ranks`, whether it holds here.
std::vector<bool> on_any_rank(Communicator* ranks, const std::vector<bool>& conditions);

/// Waits until every rank has come here.
void barrier(Communicator* ranks);

}  // namespace tarn::distributed
