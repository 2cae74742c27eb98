#pragma once

#include <tarn/dataset.hpp>

namespace tarn {

/// A dataset of tarn's own that can tell whether a copy of it is as good as itself.
class MaybeFixedDataset : public DatasetImpl {
 public:
  /// Whether each row is the same at every reading, whatever is read with it. A user's code may draw random numbers.
  virtual bool has_fixed_rows() const = 0;
};

/// A view of another dataset, with the same samples unless it says otherwise.
class DerivedDataset : public MaybeFixedDataset {
 public:
  explicit DerivedDataset(Dataset source) : source_(std::move(source)) {}

  const Dataset& source() const { return source_; }
  int64_t size() const override { return source_.size(); }
  DataFacts facts() const override { return source_.facts(); }
  std::string source_of(int64_t row) const override { return source_.impl().source_of(row); }

 protected:
  /// For `in_epoch`: a copy of `self` on its source's samples of that epoch. Null if those never change.
  template <class Self>
  static std::shared_ptr<const DatasetImpl> on_source_in_epoch(const Self& self, int64_t epoch) {
    const std::shared_ptr<const DatasetImpl> source = self.source().impl().in_epoch(epoch);
    if (!source) return nullptr;
    const auto copy = std::make_shared<Self>(self);
    static_cast<DerivedDataset&>(*copy).source_ = Dataset(source);
    return copy;
  }

 private:
  Dataset source_;
};

inline bool is_fixed(const Dataset& data) {
  const auto* own = dynamic_cast<const MaybeFixedDataset*>(&data.impl());
  return own != nullptr && own->has_fixed_rows();
}

}  // namespace tarn
