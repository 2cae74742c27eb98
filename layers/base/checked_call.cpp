#include "layers/base/checked_call.hpp"

#include "backends/support/fail.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {

CheckedCall::CheckedCall(const Layer& layer, const Tensors& inputs) {
  if (!numerics::is_checking()) return;
  const numerics::SitePtr outer = numerics::current_site();
  const bool is_nested = outer && !outer->layer.empty();
  const std::string path = is_nested ? outer->layer + "/" + layer.name() : layer.name();
  const std::string description = fmt::format("layer '{}' ({})", path, layer.class_name());

  // A graph's inputs and operator nodes are like the ops within a layer: a later Where may mask their values out.
  const bool is_operator = is_input_layer(layer) || layer.impl().origin().module.starts_with("keras.src.ops.");
  const LayerState& state = layer.impl().state();
  const bool is_strict = !is_operator && !state.is_users && state.inner.empty();
  checks_outputs_ = !is_operator || !is_nested;
  scope_.emplace(numerics::Site{.layer = path, .description = description, .is_strict = is_strict});
  // A ReLU or a comparison can turn NaN into a plausible number, so finite outputs would prove nothing.
  if (is_strict) numerics::check_allowing_masks(inputs, description);
}

void CheckedCall::check_outputs(const Tensors& outputs) const {
  if (checks_outputs_) numerics::check_allowing_masks(outputs, numerics::current_site()->description);
}

}  // namespace tarn
