#include "framework/models/mask_rules.hpp"

#include <tarn/layer_impl.hpp>
#include <tarn/ops.hpp>

#include <set>

#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/base/masks.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

enum class Difference { none, merging, attention, initial_states };

Difference difference_for(const Layer& layer, size_t input_count, const Config& arguments) {
  static const std::set<std::string> merging{"Add",     "Subtract", "Multiply",   "Average",
                                             "Maximum", "Minimum",  "Concatenate"};
  if (input_count < 2 || layer.impl().state().is_users || is_operation(layer)) return Difference::none;
  if (merging.contains(layer.class_name())) return Difference::merging;
  if (layer.class_name() == "MultiHeadAttention") return Difference::attention;
  const bool is_recurrent = layer.impl().call_style() == CallStyle::with_states;
  return is_recurrent && !arguments.contains("mask") ? Difference::initial_states : Difference::none;
}

const char* version_with(Difference difference) { return difference == Difference::merging ? "keras2" : "keras3"; }

Tensors without_any_masks(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = with_mask(tensor, {});
  return tensors;
}

Tensor mask_of_all(const Layer& layer, const Tensors& inputs) {
  Tensors hidden;
  for (const Tensor& input : inputs) {
    const Tensor mask = mask_of(input);
    if (mask.defined()) expect_mask_of_rows(mask, input);
    hidden.push_back(mask.defined() ? ops::expand_dims(!mask, -1)
                                    : ops::zeros(input.shape().with(-1, 1), DType::boolean, input.device()));
  }
  if (layer.class_name() == "Concatenate") {
    return !any_along(ops::concatenate(hidden, layer.impl().get_config()["axis"].as_integer()), -1);
  }
  Tensor any_hidden;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (mask_of(inputs[i]).defined()) any_hidden = any_hidden.defined() ? any_hidden || hidden[i] : hidden[i];
  }
  return !ops::squeeze(any_hidden, -1);
}

}  // namespace

void note_mask_rules(const Layer& layer, size_t input_count, const Config& rules, Config& arguments) {
  const Difference difference = difference_for(layer, input_count, arguments);
  if (difference != Difference::none && rules == version_with(difference)) arguments.set(mask_rules_keyword, rules);
}

Config saved_mask_rules(const Layer& layer, size_t input_count, const Config& arguments) {
  if (arguments.contains(mask_rules_keyword)) return arguments[mask_rules_keyword];
  const Difference difference = difference_for(layer, input_count, arguments);
  return difference == Difference::none || difference == Difference::merging ? Config() : Config("tarn");
}

Tensors MaskRules::call(const Layer& layer, const Tensors& given, const CallOptions& options) {
  const Tensors inputs = without_taken_masks(given);
  if (!options.arguments.contains(mask_rules_keyword) || !has_any_mask(inputs)) return layer.call(inputs, options);
  const Difference difference = difference_for(layer, inputs.size(), options.arguments);
  if (difference == Difference::attention) {
    for (const Tensor& input : inputs) {
      if (mask_of(input).defined()) taken_.emplace_back(input, layer);
    }
    return layer.call(inputs, options);
  }
  Tensors outputs = layer.call(without_any_masks(inputs), options);
  if (difference == Difference::merging) return {with_mask(outputs[0], mask_of_all(layer, inputs))};
  note_lost_mask(fmt::format("{} is given initial states, and so ignores the mask, as in Keras 3", place_of(layer)));
  for (Tensor& output : outputs) {
    const bool is_sequence = output.rank() == inputs[0].rank();
    if (is_sequence) output = with_mask(output, mask_of(inputs[0]));
  }
  return outputs;
}

Tensors MaskRules::without_taken_masks(Tensors tensors) const {
  for (const auto& [taken, taker] : taken_) {
    for (Tensor& tensor : tensors) {
      if (&TensorData::of(tensor) != &TensorData::of(taken)) continue;
      tensor = with_mask(tensor, {});
      note_lost_mask(fmt::format(
          "{} takes the mask off its input, as in Keras 3. Behind the other readers of that input, attention "
          "layers and the loss see the padding",
          place_of(taker)));
    }
  }
  return tensors;
}

}  // namespace tarn
