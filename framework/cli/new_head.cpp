#include "framework/cli/new_head.hpp"

#include <tarn/ops.hpp>
#include <tarn/pretrained.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/support/fail.hpp"
#include "framework/cli/streams.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/head.hpp"

namespace tarn::cli {
namespace {

/// The classes that whole numbers stand for: as many as there are, if they count from 1 or are -1 and 1, and otherwise
/// one more than the largest. 0 if the targets are no classes.
int64_t numbered_classes(const Dataset& data) {
  constexpr size_t most_classes = 1 << 20;
  std::set<double> labels;
  for_each_block_of_targets(data, [&](const Tensor& block) {
    for (const double label : block.to_vector<double>()) {
      if (labels.size() <= most_classes && !std::isnan(label)) labels.insert(label);
    }
  });
  if (const std::optional<int64_t> ignored = data.facts().ignored_class()) labels.erase(static_cast<double>(*ignored));
  if (labels.empty() || std::ranges::any_of(labels, [](double label) { return label != std::floor(label); })) return 0;
  const bool counts_from_one = *labels.begin() == 1 && *labels.rbegin() == static_cast<double>(labels.size());
  if ((counts_from_one && labels.size() > 1) || labels == std::set<double>{-1, 1}) return std::ssize(labels);
  return *labels.begin() < 0 || *labels.rbegin() > most_classes ? 0 : static_cast<int64_t>(*labels.rbegin()) + 1;
}

int64_t units_for(const Model& model, const Dataset& data) {
  const Tensors targets = data.size() > 0 ? data.get(0, 1).y : Tensors();
  if (targets.size() != 1) fail("expected data with one array of targets");
  const OutputKind output = output_kinds(model).at(0);
  const Shape& shape = targets[0].shape();
  if (shape.rank() == output.shape.rank()) {
    const int64_t width = shape[shape.rank() > 2 && is_channels_first(model) ? 1 : -1];
    if (width > 1) return width;
  }
  const bool gave_one_number = head_units(model) == 1;
  const DataFacts facts = data.facts();
  if (facts.targets == TargetKind::images) return 1;
  const auto named = std::ssize(facts.class_names);
  if (gave_one_number && !output.is_sigmoid && named == 0 && facts.targets == TargetKind::labels) return 1;
  const int64_t classes = named > 0 ? named : numbered_classes(data);
  if (classes == 0 && output.is_softmax) fail("the targets are no classes, but the model ends in a softmax");
  if (classes == 0 || (classes <= 2 && (output.is_sigmoid || gave_one_number) && !output.is_softmax)) return 1;
  return std::max<int64_t>(classes, 2);
}

}  // namespace

Model with_head_for(const Model& model, const Dataset& data) {
  return in_context("--new-head", [&] {
    const int64_t old_units = head_units(model);
    const int64_t units = units_for(model, data);
    Model result = with_new_head(model, units);
    tell(fmt::format("the new head has {} output{}, in the place of {}", units, units == 1 ? "" : "s", old_units));
    return result;
  });
}

}  // namespace tarn::cli
