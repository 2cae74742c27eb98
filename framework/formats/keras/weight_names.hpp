#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct PairedWeight {
  Layer owner;
  Variable variable;
  /// Which of the stored names is this weight's. Nothing if none fits, or if several fit equally well.
  std::optional<size_t> stored{};
};

/// Pairs each weight within `root` with a stored name such as "tower/dense/kernel:0". No name is used twice.
std::vector<PairedWeight> pair_by_name(const Layer& root, const std::vector<std::string>& stored_names);

}  // namespace tarn
