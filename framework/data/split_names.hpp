// What the name of a folder or an array says about the split that it holds.
#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// `evaluation` is the test split, or the validation split where there is a test split too.
enum class Split { training, validation, test, evaluation };

struct SplitName {
  Split split;
  /// The words that say something else: "seg" for "seg_train", and none for "training_set" or "test1".
  std::string topic;
  /// Of two names for one split, the lower wins: "test" before "testing", and both before "test_set".
  size_t rank;
};

std::optional<SplitName> parse_split_name(const std::string& name);

/// Where a split's samples go. Null for an `evaluation` split beside both of the others.
std::optional<Dataset>* place_of(Split split, DataSplits& splits);

}  // namespace tarn
