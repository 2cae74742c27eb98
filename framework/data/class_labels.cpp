#include "framework/data/class_labels.hpp"

#include <tarn/ops.hpp>
#include <tarn/tasks.hpp>

#include <cmath>

#include "backends/support/fail.hpp"
#include "framework/data/augment/augmented.hpp"
#include "framework/data/fixed_dataset.hpp"

namespace tarn {
namespace {

/// A block's class numbers: one for each sample, or for each of its positions.
std::vector<int64_t> classes_in(const Tensor& targets, const DataFacts& facts) {
  const Tensor y = targets.to(Device::host());
  if (facts.targets == TargetKind::images || !ops::min(y == ops::floor(y)).item<bool>())
    fail("the targets are no classes");
  if (facts.targets == TargetKind::masks || y.rank() < 2 || y.shape()[-1] == 1) return y.to_vector<int64_t>();
  const bool is_one_hot =
      ops::min(ops::sum(ops::equal(y, 1), -1) == 1).item<bool>() && ops::min(y == 0 || y == 1).item<bool>();
  if (is_one_hot) return ops::argmax(y).to_vector<int64_t>();
  if (y.rank() == 2) fail("the targets have several labels or numbers for each sample, and not one class");
  return y.to_vector<int64_t>();
}

class Relabelled final : public DerivedDataset {
 public:
  Relabelled(const Dataset& source, std::vector<int64_t> values)
      : DerivedDataset(source), values_(std::move(values)), ignored_(source.facts().ignore_label) {}

  bool has_fixed_rows() const override { return is_fixed(source()); }
  bool is_in_memory() const override { return source().impl().is_in_memory(); }
  std::shared_ptr<const DatasetImpl> in_epoch(int64_t epoch) const override { return on_source_in_epoch(*this, epoch); }

  DataFacts facts() const override {
    DataFacts known = source().facts();
    known.label_values = values_;
    known.labels_are_classes = true;
    return known;
  }

  Examples get(std::span<const int64_t> rows) const override {
    Examples batch = source().get(rows);
    for (Tensor& y : batch.y)
      y = classes_for_labels(y, values_, ignored_, [&](int64_t i) { return source_of(rows[i]); });
    return batch;
  }

  Tensors all_targets() const override {
    Tensors targets = source().impl().all_targets();
    for (Tensor& y : targets) y = classes_for_labels(y, values_, ignored_, [&](int64_t row) { return source_of(row); });
    return targets;
  }

 private:
  std::vector<int64_t> values_;
  std::optional<int64_t> ignored_;
};

}  // namespace

void for_each_block_of_targets(const Dataset& data, const std::function<void(const Tensor&)>& visit) {
  constexpr int64_t rows_at_once = 32;
  const Tensors at_hand = data.impl().all_targets();
  for (int64_t first = 0; first < data.size(); first += at_hand.empty() ? rows_at_once : data.size()) {
    const Tensors y = at_hand.empty() ? data.get(first, std::min(data.size(), first + rows_at_once)).y : at_hand;
    if (y.size() != 1) fail("expected data with one array of targets, got {}", y.size());
    visit(y[0]);
  }
}

std::vector<int64_t> class_of_each_sample(const Dataset& data) {
  std::vector<int64_t> classes;
  const DataFacts facts = data.facts();
  for_each_block_of_targets(data, [&](const Tensor& y) {
    const std::vector<int64_t> more = classes_in(y, facts);
    if (std::ssize(more) != y.shape()[0])
      fail("the targets have a class for each position, and not one for each sample");
    classes.insert(classes.end(), more.begin(), more.end());
  });
  return classes;
}

std::map<int64_t, double> balanced_class_weights(const Dataset& data) {
  const DataFacts facts = data.facts();
  std::map<int64_t, double> weights;
  double total = 0;
  for_each_block_of_targets(data, [&](const Tensor& y) {
    for (const int64_t label : classes_in(y, facts)) {
      if (label == facts.ignored_class()) continue;
      ++weights[label];
      ++total;
    }
  });
  for (auto& [label, weight] : weights) weight = total / (static_cast<double>(weights.size()) * weight);
  return weights;
}

Tensor classes_for_labels(const Tensor& labels, const std::vector<int64_t>& values, std::optional<int64_t> ignored,
                          const std::function<std::string(int64_t)>& source_of) {
  std::map<double, int64_t> classes;
  for (int64_t i = 0; i < std::ssize(values); ++i) classes.emplace(values[i], i);
  if (ignored)
    classes.emplace(*ignored, DataFacts{.label_values = values, .ignore_label = ignored}.ignored_class().value_or(0));
  const std::vector<double> given = labels.to_vector<double>();
  std::vector<int64_t> found;
  found.reserve(given.size());
  for (const double label : given) {
    const auto entry = std::isnan(label) ? classes.end() : classes.find(label);
    if (entry == classes.end()) {
      fail("{}: the label is {}, but the model's classes have the labels {}",
           source_of(std::ssize(found) / labels.shape().from(1).size()), label, listed_labels(values));
    }
    found.push_back(entry->second);
  }
  return {labels.shape(), found, labels.device()};
}

Dataset relabelled(const Dataset& data, const std::vector<int64_t>& values) {
  return beneath_augmentation(
      data, [&](const Dataset& plain) { return Dataset(std::make_shared<Relabelled>(plain, values)); });
}

std::string listed_labels(const std::vector<int64_t>& values) {
  if (values.size() > 2 && values.back() - values[0] + 1 == std::ssize(values))
    return fmt::format("{} to {}", values[0], values.back());
  std::vector<std::string> words;
  for (const int64_t value : values) words.push_back(std::to_string(value));
  return comma_separated(words);
}

std::string label_values_note(const std::vector<int64_t>& values) {
  return fmt::format("the labels {} are taken as the classes 0 to {}, in that order", listed_labels(values),
                     values.size() - 1);
}

}  // namespace tarn
