#pragma once

#include "backends/core/communicator.hpp"
#include "framework/training/batch_reader.hpp"
#include "framework/training/samples.hpp"

namespace tarn {

/// One pass over a dataset, in batches that have been checked against a model's training or test step.
class Batches {
 public:
  struct Batch {
    Samples samples;
    BatchShard shard;
    int64_t end = 0;  ///< The samples of the pass up to and with this batch.
  };

  /// `data` has been through `check_dataset`. The arguments after it are those of a BatchReader.
  Batches(Model model, bool training, const Dataset& data, int64_t batch_size, Communicator* ranks,
          std::vector<int64_t> order = {}, int64_t first = 0);

  /// Nothing at the end.
  std::optional<Batch> next();

 private:
  Model model_;
  bool is_training_;
  Dataset data_;
  bool are_targets_checked_;
  BatchReader reader_;
};

/// Checks what can be checked before training or testing: the shapes of a sample, and all the labels if they are at
/// hand.
void check_dataset(const Model& model, bool training, const Dataset& data);

}  // namespace tarn
