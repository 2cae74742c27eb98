#include <tarn/dataset.hpp>
#include <tarn/ops.hpp>

#include <numeric>

#include "backends/support/arithmetic.hpp"
#include "framework/data/arrays/rows.hpp"
#include "framework/data/fixed_dataset.hpp"

namespace tarn {
namespace {

class DerivedDataset : public MaybeFixedDataset {
 public:
  explicit DerivedDataset(Dataset source) : source_(std::move(source)) {}
  DataFacts facts() const override { return source_.facts(); }

 protected:
  Dataset source_;
};

/// `count` samples from `first` on, or those that `order` lists.
class Selection final : public DerivedDataset {
 public:
  Selection(Dataset source, int64_t first, int64_t count, std::vector<int64_t> order = {})
      : DerivedDataset(std::move(source)), first_(first), count_(count), order_(std::move(order)) {}

  int64_t size() const override { return count_; }
  bool has_fixed_rows() const override { return is_fixed(source_); }
  bool is_in_memory() const override { return source_.impl().is_in_memory(); }
  std::string source_of(int64_t row) const override { return source_.impl().source_of(source_row(row)); }

  Examples get(std::span<const int64_t> rows) const override {
    std::vector<int64_t> chosen;
    for (const int64_t row : rows) chosen.push_back(source_row(row));
    return source_.get(chosen);
  }

  Tensors all_targets() const override {
    Tensors targets = source_.impl().all_targets();
    for (Tensor& y : targets) {
      y = order_.empty() ? ops::slice(y, {{first_, first_ + count_}})
                         : ops::take(y, Tensor({count_}, order_, y.device()));
    }
    return targets;
  }

 private:
  int64_t source_row(int64_t row) const { return order_.empty() ? first_ + row : order_[row]; }

  int64_t first_;
  int64_t count_;
  std::vector<int64_t> order_;
};

class Mapped final : public DerivedDataset {
 public:
  Mapped(Dataset source, std::function<Examples(const Examples&)> change)
      : DerivedDataset(std::move(source)), change_(std::move(change)) {}

  int64_t size() const override { return source_.size(); }
  bool has_fixed_rows() const override { return false; }
  Examples get(std::span<const int64_t> rows) const override { return change_(source_.get(rows)); }
  std::string source_of(int64_t row) const override { return source_.impl().source_of(row); }

 private:
  std::function<Examples(const Examples&)> change_;
};

std::vector<Rows> rows_of(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

}  // namespace

Dataset::Dataset(std::shared_ptr<const DatasetImpl> impl) : impl_(std::move(impl)) {
  if (!impl_) fail("a Dataset needs an implementation, got null");
}

Dataset::Dataset(const Examples& all, const DataFacts& facts)
    : Dataset(dataset_of({rows_of(all.x), rows_of(all.y), rows_of(all.sample_weight), facts})) {}

Examples Dataset::get(std::span<const int64_t> rows) const {
  const int64_t count = size();
  for (const int64_t row : rows) checked_index(row, count);
  Examples examples = impl_->get(rows);
  for (const Tensors* arrays : {&examples.x, &examples.y, &examples.sample_weight}) {
    for (const Tensor& array : *arrays) {
      if (array.rank() == 0 || array.shape()[0] != std::ssize(rows)) {
        fail("the dataset was asked for {} samples, and gave a tensor of shape {}", rows.size(), array.shape());
      }
    }
  }
  return examples;
}

Examples Dataset::get(int64_t first, int64_t last) const {
  if (first < 0 || last < first || last > size()) {
    fail("samples {} up to {} are not within a dataset of {}", first, last, size());
  }
  std::vector<int64_t> rows(last - first);
  std::iota(rows.begin(), rows.end(), first);
  return get(rows);
}

Dataset Dataset::slice(int64_t first, int64_t last) const {
  if (first < 0 || last < first || last > size()) {
    fail("samples {} up to {} are not within a dataset of {}", first, last, size());
  }
  return Dataset(std::make_shared<Selection>(*this, first, last - first));
}

Dataset Dataset::shuffled(int64_t seed) const {
  return Dataset(std::make_shared<Selection>(*this, 0, size(),
                                             random::permutation(size(), seed, Device::host()).to_vector<int64_t>()));
}

std::pair<Dataset, Dataset> Dataset::split(double share) const {
  if (!(share >= 0 && share < 1)) fail("validation_split must be from 0 up to 1, got {}", share);
  const auto kept = static_cast<int64_t>(static_cast<double>(size()) * (1 - share));
  if (kept == 0 || kept == size()) fail("validation_split {} leaves one side of {} samples empty", share, size());
  return {slice(0, kept), slice(kept, size())};
}

Dataset Dataset::map(std::function<Examples(const Examples&)> change) const {
  return Dataset(std::make_shared<Mapped>(*this, std::move(change)));
}

}  // namespace tarn
