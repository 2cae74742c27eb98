#include "layers/base/masks.hpp"

#include <algorithm>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/common.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/config/names.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

/// Set while `find_dropped_masks` runs.
thread_local std::vector<std::string>* dropped_masks = nullptr;

/// `value` with each reference to an input counting only the inputs that are kept.
Config renumbered(const Config& value, const std::vector<bool>& is_kept) {
  if (is_input_reference(value)) {
    const int64_t index = checked_index(value["input"].as_integer(), std::ssize(is_kept));
    return input_reference(std::count(is_kept.begin(), is_kept.begin() + index, true));
  }
  if (value.is_list()) {
    Config::Items items;
    for (const Config& item : value.items()) items.push_back(renumbered(item, is_kept));
    return Config::list(std::move(items));
  }
  if (!value.is_object()) return value;
  Config::Members members = value.members();
  for (auto& member : members) member.second = renumbered(member.second, is_kept);
  return Config::object(std::move(members));
}

void note_dropped_mask(const Layer& layer) {
  // Keras's operators drop masks too, and it writes them into its graphs to compute masks with.
  if (is_operation(layer)) return;
  note_lost_mask(fmt::format("{} drops the mask of its input, as in Keras, so the layers behind it see the padding",
                             place_of(layer)));
}

}  // namespace

Tensor mask_of(const Tensor& x) { return TensorData::of(x).mask; }

Tensor with_mask(const Tensor& x, const Tensor& mask) {
  const TensorData& given = TensorData::of(x);
  if (!mask.defined() && !given.mask.defined()) return x;
  // Others may hold x, so the mask goes on a new identity.
  Tensor masked = fresh_identity(x);
  const TensorData& data = TensorData::of(masked);
  data.logits = given.logits;
  data.logits_of_softmax = given.logits_of_softmax;
  data.mask = mask.defined() ? mask.to(DType::boolean) : mask;
  return masked;
}

bool has_any_mask(const Tensors& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) { return mask_of(tensor).defined(); });
}

bool has_mask_keyword(const Layer& layer, const Config& arguments) {
  return !arguments["mask"].is_null() && !is_operation(layer) && !layer.impl().state().is_users;
}

Tensors take_mask_keyword(const Tensors& inputs, Config& arguments) {
  const Config keyword = arguments["mask"];
  std::vector<bool> is_kept(inputs.size(), true);
  Tensors masks;
  for (const Config& entry : keyword.is_list() ? keyword.items() : Config::Items{keyword}) {
    masks.emplace_back();
    if (entry.is_null()) continue;
    const int64_t index = is_input_reference(entry) ? entry["input"].as_integer() : -1;
    if (index < 0 || index >= std::ssize(inputs)) {
      fail("the keyword 'mask' is {}; expected {{\"input\": i}}, naming one of the {} inputs", shown(entry),
           inputs.size());
    }
    masks.back() = inputs[index];
    is_kept[index] = false;
  }
  Tensors kept;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_kept[i]) kept.push_back(inputs[i]);
  }
  if (masks.size() > kept.size()) fail("the keyword 'mask' has {} masks for {} inputs", masks.size(), kept.size());
  for (size_t i = 0; i < masks.size(); ++i) {
    if (masks[i].defined()) kept[i] = with_mask(kept[i], masks[i]);
  }
  arguments.erase("mask");
  arguments = renumbered(arguments, is_kept);
  return kept;
}

void settle_masks(const Layer& layer, const Tensors& inputs, Tensors& outputs) {
  if (!has_any_mask(inputs)) return;
  switch (layer.impl().mask_use()) {
    case MaskUse::own: break;
    case MaskUse::passed:
      for (Tensor& output : outputs) {
        if (!mask_of(output).defined()) output = with_mask(output, mask_of(inputs[0]));
      }
      break;
    case MaskUse::dropped:
      // A user's layer may have left the masks to its inner layers. A built-in one may have given its input back.
      if (layer.impl().state().is_users && (!layer.impl().state().inner.empty() || has_any_mask(outputs))) break;
      for (Tensor& output : outputs) output = with_mask(output, {});
      note_dropped_mask(layer);
      break;
  }
}

void note_lost_mask(const std::string& message) {
  if (dropped_masks != nullptr && std::ranges::count(*dropped_masks, message) == 0) dropped_masks->push_back(message);
}

std::vector<std::string> find_dropped_masks(const Layer& layer, const std::vector<TensorSpec>& inputs) {
  std::vector<std::string> messages;
  std::vector<std::string>* const outer = std::exchange(dropped_masks, &messages);
  try {
    const Interpreter::Suspended suspended;
    layer.compute_output_specs(inputs);
  } catch (...) {
    dropped_masks = outer;
    throw;
  }
  dropped_masks = outer;
  return messages;
}

bool is_mask_of_rows(const Tensor& mask, const Tensor& x) {
  return x.rank() > 0 && compatible(mask.shape(), x.shape().slice(0, x.rank() - 1));
}

void expect_mask_of_rows(const Tensor& mask, const Tensor& x) {
  if (is_mask_of_rows(mask, x)) return;
  fail("the mask has shape {}; expected that of the input, {}, without its last axis", mask.shape(), x.shape());
}

Tensor where_shown(const Tensor& mask, const Tensor& x, const Operand& otherwise) {
  if (!mask.defined()) return x;
  Tensor is_shown = mask;
  while (is_shown.rank() < x.rank()) is_shown = ops::expand_dims(is_shown, -1);
  return ops::where(is_shown, x, otherwise);
}

Tensor any_along(const Tensor& x, int64_t axis) {
  return ops::greater(ops::max(ops::not_equal(x, 0).to(DType::float32), axis), 0);
}

}  // namespace tarn
