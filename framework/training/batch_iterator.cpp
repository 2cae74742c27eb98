#include <tarn/loops.hpp>

#include "backends/support/fail.hpp"
#include "framework/training/batch_reader.hpp"

namespace tarn {

struct BatchIterator::State {
  Dataset data;
  BatchOptions options;
  BatchPosition position{};
  std::unique_ptr<BatchReader> reader{};  ///< At `position`, or null.
};

BatchIterator::BatchIterator(const Dataset& data, const BatchOptions& options)
    : state_(std::make_shared<State>(State{data, options})) {
  check_batch_size(options.batch_size);
  if (data.size() < 1) fail("BatchIterator: the dataset has no samples");
  if (options.drop_remainder && data.size() < options.batch_size) {
    fail("BatchIterator: drop_remainder leaves no batch of {} from {} samples", options.batch_size, data.size());
  }
}

std::optional<Examples> BatchIterator::next() const {
  State& state = *state_;
  const BatchOptions& options = state.options;
  const int64_t size = state.data.size();
  const int64_t smallest_batch = options.drop_remainder ? options.batch_size : 1;
  if (size - state.position.samples_done < smallest_batch) {
    seek({state.position.epoch + 1, 0});
    return std::nullopt;
  }
  // The reader is put back only after a good batch, so that after an error the same batch is tried again.
  std::unique_ptr<BatchReader> reader = std::move(state.reader);
  if (!reader) {
    std::vector<int64_t> order;
    if (options.shuffle) order = shuffled_order(size, options.seed, state.position.epoch);
    reader = std::make_unique<BatchReader>(state.data.in_epoch(state.position.epoch), options.batch_size, nullptr,
                                           std::move(order), state.position.samples_done);
  }
  Examples batch = reader->next().value().examples;
  state.position.samples_done = reader->samples_done();
  state.reader = std::move(reader);
  return batch;
}

void BatchIterator::seek(const BatchPosition& position) const {
  if (position.epoch < 0 || position.samples_done < 0 || position.samples_done > data().size()) {
    fail("BatchIterator: sample {} of epoch {} is no position in a dataset of {} samples", position.samples_done,
         position.epoch, data().size());
  }
  state_->reader.reset();
  state_->position = position;
}

int64_t BatchIterator::batches_per_epoch() const {
  const int64_t size = data().size();
  return options().drop_remainder ? size / options().batch_size : (size - 1) / options().batch_size + 1;
}

BatchPosition BatchIterator::position() const { return state_->position; }
const Dataset& BatchIterator::data() const { return state_->data; }
const BatchOptions& BatchIterator::options() const { return state_->options; }

}  // namespace tarn
