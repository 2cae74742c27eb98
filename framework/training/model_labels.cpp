#include "framework/training/model_labels.hpp"

#include <cmath>
#include <set>

#include "framework/data/class_labels.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/custom_model.hpp"
#include "framework/training/log_names.hpp"
#include "framework/training/rules.hpp"
#include "framework/training/samples.hpp"

namespace tarn {
namespace {

/// Nothing unless all are whole numbers.
std::optional<std::vector<int64_t>> distinct_labels(const Tensor& labels) {
  constexpr double largest_label = 1e15;
  std::set<int64_t> found;
  for (const double label : labels.to_vector<double>()) {
    if (!(std::abs(label) < largest_label) || label != std::floor(label)) return std::nullopt;
    found.insert(static_cast<int64_t>(label));
  }
  return std::vector(found.begin(), found.end());
}

}  // namespace

std::vector<int64_t> label_values_for(const Model& model, const Dataset& data, bool is_training) {
  if (data.size() < 1 || data.facts().labels_are_classes || !has_compiled_loss(model) ||
      has_own_step(model, is_training))
    return {};
  const std::vector<int64_t>& remembered = model.data_facts().label_values;
  const Tensors targets = data.impl().all_targets();
  if (targets.empty() && remembered.empty()) return {};
  if (!model.built()) fitted_inputs(model, data.get(0, 1).x);
  if (model.output_specs().size() != 1) return {};
  const Loss loss = loss_of_output(model, 0);
  const Config name = loss.config()["class_name"];
  if (!name.is_string() || !name.as_string().ends_with("Crossentropy")) return {};
  const Tensors first = data.get(0, 1).y;
  const Shape output = model.output_specs()[0].shape;
  if (first.size() != 1 || (first[0].rank() == output.rank() && first[0].shape()[-1] > 1)) return {};
  if (targets.empty() || (!is_training && !remembered.empty())) return remembered;

  const std::optional<std::vector<int64_t>> found = distinct_labels(targets[0]);
  if (!found) return {};
  if (!remembered.empty() && std::ranges::includes(remembered, *found)) return remembered;
  const int64_t classes = class_count(model);
  const bool are_class_numbers = found->front() >= 0 && found->back() < classes;
  return std::ssize(*found) == classes && !are_class_numbers && !loss.rule().ignore_class ? *found
                                                                                          : std::vector<int64_t>();
}

Dataset with_labels_as_classes(const Dataset& data, const std::vector<int64_t>& values) {
  return values.empty() || data.facts().labels_are_classes ? data : relabelled(data, values);
}

void remember_facts(const Model& model, const DataFacts& facts) {
  DataFacts kept = model.data_facts();
  const bool has_same_classes =
      facts.labels_are_classes && facts.class_names == kept.class_names && facts.targets == TargetKind::labels;
  // Names that a reader was only handed on do not belong to new labels.
  const bool has_stale_names = !facts.label_values.empty() && facts.label_values != kept.label_values &&
                               facts.targets == TargetKind::labels &&
                               (facts.class_names.empty() || facts.class_names == kept.class_names);
  if (!facts.label_values.empty() || !has_same_classes) kept.label_values = facts.label_values;
  if (!facts.class_names.empty()) kept.class_names = facts.class_names;
  if (has_stale_names) kept.class_names.clear();
  if (!facts.columns.empty()) kept.columns = facts.columns;
  if (!facts.columns.empty() || !facts.column_facts.empty()) kept.column_facts = facts.column_facts;
  if (facts.images) kept.images = facts.images;
  if (facts.sounds) kept.sounds = facts.sounds;
  if (facts.images || facts.sounds || !facts.columns.empty() || !facts.label_columns.empty() ||
      facts.targets != TargetKind::labels) {
    kept.targets = facts.targets;
    kept.label_columns = facts.label_columns;
    kept.label_separator = facts.label_separator;
  }
  if (facts.targets == TargetKind::masks) kept.ignore_label = facts.ignore_label;
  model.set_data_facts(kept);
}

}  // namespace tarn
