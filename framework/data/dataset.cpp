#include <tarn/dataset.hpp>
#include <tarn/ops.hpp>

#include <cmath>
#include <map>
#include <numeric>

#include "backends/support/arithmetic.hpp"
#include "framework/data/arrays/rows.hpp"
#include "framework/data/augment/augmented.hpp"
#include "framework/data/augment/sample_random.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/data/fixed_dataset.hpp"

namespace tarn {
namespace {

/// `count` samples from `first` on, or those that `order` lists.
class Selection final : public DerivedDataset {
 public:
  Selection(Dataset source, int64_t first, int64_t count, std::vector<int64_t> order = {})
      : DerivedDataset(std::move(source)), first_(first), count_(count), order_(std::move(order)) {}

  int64_t size() const override { return count_; }
  bool has_fixed_rows() const override { return is_fixed(source()); }
  bool is_in_memory() const override { return source().impl().is_in_memory(); }
  std::string source_of(int64_t row) const override { return source().impl().source_of(source_row(row)); }
  std::shared_ptr<const DatasetImpl> in_epoch(int64_t epoch) const override { return on_source_in_epoch(*this, epoch); }

  Examples get(std::span<const int64_t> rows) const override {
    std::vector<int64_t> chosen;
    for (const int64_t row : rows) chosen.push_back(source_row(row));
    return source().get(chosen);
  }

  Tensors all_targets() const override {
    Tensors targets = source().impl().all_targets();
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
  // The copies for each epoch share one function, and so any state that it has.
  Mapped(Dataset source, std::function<Examples(const Examples&)> change)
      : DerivedDataset(std::move(source)), change_(std::make_shared<const Change>(std::move(change))) {}

  bool has_fixed_rows() const override { return false; }
  Examples get(std::span<const int64_t> rows) const override { return (*change_)(source().get(rows)); }
  std::shared_ptr<const DatasetImpl> in_epoch(int64_t epoch) const override { return on_source_in_epoch(*this, epoch); }

 private:
  using Change = std::function<Examples(const Examples&)>;

  std::shared_ptr<const Change> change_;
};

class MappedWithSeeds final : public DerivedDataset {
 public:
  using Change = std::function<Examples(const Examples&, const SampleSeeds&)>;

  MappedWithSeeds(Dataset source, std::shared_ptr<const Change> change, int64_t seed, std::optional<int64_t> epoch)
      : DerivedDataset(std::move(source)), change_(std::move(change)), seed_(seed), epoch_(epoch) {}

  bool has_fixed_rows() const override { return false; }

  Examples get(std::span<const int64_t> rows) const override {
    SampleSeeds seeds{.is_training = epoch_.has_value()};
    for (const int64_t row : rows) seeds.seeds.push_back(seed_of_sample(seed_, epoch_.value_or(0), row));
    return (*change_)(source().get(rows), seeds);
  }

  std::shared_ptr<const DatasetImpl> in_epoch(int64_t epoch) const override {
    return std::make_shared<MappedWithSeeds>(source().in_epoch(epoch), change_, seed_, epoch);
  }

 private:
  std::shared_ptr<const Change> change_;
  int64_t seed_;
  std::optional<int64_t> epoch_;
};

void check_split_share(double share) {
  if (!(share >= 0 && share < 1)) fail("validation_split must be from 0 up to 1, got {}", share);
}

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
  return beneath_augmentation(
      *this, [&](const Dataset& plain) { return Dataset(std::make_shared<Selection>(plain, first, last - first)); });
}

Dataset Dataset::select(std::vector<int64_t> rows) const {
  for (const int64_t row : rows) checked_index(row, size());
  return beneath_augmentation(*this, [&](const Dataset& plain) {
    const int64_t count = std::ssize(rows);
    return Dataset(std::make_shared<Selection>(plain, 0, count, std::move(rows)));
  });
}

Dataset Dataset::shuffled(int64_t seed) const {
  return select(random::permutation(size(), seed, Device::host()).to_vector<int64_t>());
}

std::pair<Dataset, Dataset> Dataset::split(double share) const {
  check_split_share(share);
  const auto kept = static_cast<int64_t>(static_cast<double>(size()) * (1 - share));
  if (kept == 0 || kept == size()) fail("validation_split {} leaves one side of {} samples empty", share, size());
  return {slice(0, kept), slice(kept, size())};
}

std::pair<Dataset, Dataset> Dataset::stratified_split(double share) const {
  check_split_share(share);
  const std::vector<int64_t> classes = in_context("a stratified split", [&] { return class_of_each_sample(*this); });
  std::map<int64_t, int64_t> to_keep;
  for (const int64_t label : classes) ++to_keep[label];
  // Every class keeps a sample to train on.
  for (auto& [label, count] : to_keep)
    count = std::max<int64_t>(1, std::llround(static_cast<double>(count) * (1 - share)));
  std::vector<int64_t> kept;
  std::vector<int64_t> rest;
  for (int64_t row = 0; row < size(); ++row) (to_keep[classes[row]]-- > 0 ? kept : rest).push_back(row);
  if (rest.empty()) fail("validation_split {} takes no sample from any of {} classes", share, to_keep.size());
  return {select(kept), select(rest)};
}

Dataset Dataset::in_epoch(int64_t epoch) const {
  const std::shared_ptr<const DatasetImpl> changed = impl_->in_epoch(epoch);
  return changed ? Dataset(changed) : *this;
}

Dataset Dataset::map(std::function<Examples(const Examples&, const SampleSeeds&)> change, int64_t seed) const {
  const auto shared = std::make_shared<const MappedWithSeeds::Change>(std::move(change));
  return Dataset(std::make_shared<MappedWithSeeds>(*this, shared, seed, std::nullopt));
}

Dataset Dataset::map(std::function<Examples(const Examples&)> change) const {
  return Dataset(std::make_shared<Mapped>(*this, std::move(change)));
}

}  // namespace tarn
