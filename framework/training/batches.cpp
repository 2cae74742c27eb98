#include "framework/training/batches.hpp"

#include "backends/support/fail.hpp"
#include "framework/training/losses/targets.hpp"

namespace tarn {

Batches::Batches(Model model, bool training, const Dataset& data, int64_t batch_size, Communicator* ranks,
                 std::vector<int64_t> order, int64_t first)
    : model_(std::move(model)),
      is_training_(training),
      data_(data),
      are_targets_checked_(!data.impl().all_targets().empty()),
      reader_(data, batch_size, ranks, std::move(order), first) {}

std::optional<Batches::Batch> Batches::next() {
  const std::optional<BatchReader::Fetched> fetched = reader_.next();
  if (!fetched) return std::nullopt;
  const Samples samples = samples_for_step(model_, is_training_, fetched->examples);
  if (!are_targets_checked_ && is_supervised(model_, is_training_, samples.y)) {
    check_targets(model_, samples.y, [&](int64_t i) { return data_.impl().source_of(fetched->rows[i]); });
  }
  return Batch{samples, fetched->shard, reader_.samples_done()};
}

void check_dataset(const Model& model, bool training, const Dataset& data) {
  if (data.size() < 1) fail("x has no rows");
  const Examples first = data.get(0, 1);
  // With the dataset's size in front, a message shows the shape of all the data.
  const Examples all{as_placeholders(first.x, data.size()), as_placeholders(first.y, data.size()),
                     as_placeholders(first.sample_weight, data.size())};
  samples_for_step(model, training, all);
  const Tensors targets = data.impl().all_targets();
  if (targets.empty() || !is_supervised(model, training, targets)) return;
  check_targets(model, targets, [&](int64_t row) { return data.impl().source_of(row); });
}

}  // namespace tarn
