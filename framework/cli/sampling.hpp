// The flags of `train` that change, weigh and split the samples.
#pragma once

#include "framework/cli/subcommand.hpp"

namespace tarn::cli {

struct SamplingFlags {
  std::vector<std::string> augment;
  std::vector<std::string> class_weight;
  double validation_split = 0;
  bool stratify = false;

  void add_flags(CLI::App& app);
  /// The model has been compiled for the data. Its loss may change.
  Dataset with_augmentation(const Model& model, const Dataset& data, int64_t seed) const;
  /// Balanced ones count only the samples that are trained on.
  std::map<int64_t, double> class_weights(const Model& model, const Dataset& data) const;
};

}  // namespace tarn::cli
