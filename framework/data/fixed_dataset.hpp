#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// A dataset of tarn's own that can tell whether a copy of it is as good as itself.
class MaybeFixedDataset : public DatasetImpl {
 public:
  /// Whether each row is the same at every reading, whatever is read with it. A user's code may draw random numbers.
  virtual bool has_fixed_rows() const = 0;
};

inline bool is_fixed(const Dataset& data) {
  const auto* own = dynamic_cast<const MaybeFixedDataset*>(&data.impl());
  return own != nullptr && own->has_fixed_rows();
}

}  // namespace tarn
