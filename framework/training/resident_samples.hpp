#pragma once

#include "framework/training/samples.hpp"

namespace tarn {

/// All the training data in a GPU's memory. A step then gets only row numbers from the host, and gathers its own batch.
class ResidentSamples {
 public:
  using Change = std::function<Samples(Samples)>;

  /// Nothing if the model runs on the host, if the data may differ from one reading to the next, or if it would take
  /// much of the free memory. `change` is applied to the samples, and must treat each row by itself.
  static std::optional<ResidentSamples> load(const Model& model, const Dataset& data, const Change& change);

  /// `rows` is int64, on the device.
  Samples take(const Tensor& rows) const;

 private:
  ResidentSamples(Samples first, const Tensors& arrays);

  Samples first_;  ///< Tells which arrays are x, y and weights.
  /// As variables, which a captured step reads where they are. It would compare constants by their contents.
  Variables arrays_;
};

}  // namespace tarn
