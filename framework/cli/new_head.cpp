#include "framework/cli/new_head.hpp"

#include <tarn/ops.hpp>
#include <tarn/pretrained.hpp>

#include "backends/support/fail.hpp"
#include "framework/cli/streams.hpp"
#include "framework/data/class_labels.hpp"
#include "framework/models/classes.hpp"
#include "framework/models/head.hpp"

namespace tarn::cli {
namespace {

/// One more than the largest target, if all are class numbers, and otherwise 0.
int64_t numbered_classes(const Dataset& data) {
  const std::optional<int64_t> ignored = data.facts().ignore_label;
  int64_t classes = 0;
  bool are_all_classes = true;
  for_each_block_of_targets(data, [&](const Tensor& block) {
    const Tensor y = ignored ? ops::where(block == *ignored, 0, block) : block;
    are_all_classes = are_all_classes && ops::min(y >= 0 && y == ops::floor(y)).item<bool>();
    if (are_all_classes) classes = std::max(classes, ops::max(y).item<int64_t>() + 1);
  });
  return are_all_classes ? classes : 0;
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
  if (gave_one_number && is_floating(targets[0].dtype()) && !output.is_sigmoid) return 1;
  const auto named = std::ssize(data.facts().class_names);
  const int64_t classes = named > 0 ? named : numbered_classes(data);
  if (classes == 0 && output.is_softmax) fail("the targets are no classes, but the model ends in a softmax");
  if (classes == 0 || (classes <= 2 && (output.is_sigmoid || gave_one_number) && !output.is_softmax)) return 1;
  return std::max<int64_t>(classes, 2);
}

}  // namespace

Model with_head_for(const Model& model, const Dataset& data) {
  return at_place("--new-head", [&] {
    const int64_t old_units = head_units(model);
    const int64_t units = units_for(model, data);
    Model result = with_new_head(model, units);
    tell(fmt::format("the new head has {} output{}, in the place of {}", units, units == 1 ? "" : "s", old_units));
    return result;
  });
}

}  // namespace tarn::cli
