#include "framework/models/weight_audit.hpp"

#include <algorithm>

#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/common.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/base/masks.hpp"

namespace tarn {

WeightAudit::WeightAudit() {
  scope_.observer = [this](const Layer& layer, const Tensors& /*inputs*/, const CallOptions& /*options*/) {
    if (noted_.insert(&layer.impl()).second) called_.push_back(layer);
  };
}

Tensor WeightAudit::read(const Variable& variable) {
  if (noted_.insert(&VariableData::of(variable)).second) read_.push_back(variable);
  return variable.value();
}

void WeightAudit::assign(const Variable& variable, const Tensor& value) {
  if (std::ranges::count(assigned_, variable) == 0) assigned_.push_back(variable);
  variable.assign(value);
}

std::vector<std::string> WeightAudit::unkept_changes(const Layer& model) const {
  Variables accounted = weights_and_seeds(model);
  // `findings` has reported the layers that are not registered.
  for (const Layer& layer : called_) std::ranges::copy(weights_and_seeds(layer), std::back_inserter(accounted));
  std::vector<std::string> messages;
  for (const Variable& variable : assigned_) {
    if (variable.trainable() || std::ranges::count(accounted, variable) > 0) continue;
    messages.push_back(
        fmt::format("model '{}' changes the variable '{}', which no checkpoint keeps, so a resumed run would differ; "
                    "make it with add_weight or add_seed_generator",
                    model.name(), variable.name()));
  }
  return messages;
}

std::vector<std::string> WeightAudit::findings(const Layer& model) const {
  // A variable is accounted for if the model has it, or once it has been reported.
  std::unordered_set<const VariableData*> accounted;
  const auto account_for = [&](const Variables& variables) {
    const size_t earlier = accounted.size();
    for (const Variable& variable : variables) accounted.insert(&VariableData::of(variable));
    return accounted.size() > earlier;
  };
  account_for(weights_and_seeds(model));

  std::vector<std::string> messages;
  for (const Layer& layer : called_) {
    const bool is_stranger = account_for(weights_and_seeds(layer));
    if (!is_stranger) continue;
    messages.push_back(fmt::format("{} is called within model '{}' but is not registered, so {}; pass it to add_layer",
                                   place_of(layer), model.name(),
                                   layer.weights().empty() ? "no checkpoint keeps its random state"
                                                           : "the model neither trains nor saves its weights"));
  }
  for (const Variable& variable : read_) {
    if (!variable.trainable() || accounted.contains(&VariableData::of(variable))) continue;
    messages.push_back(
        fmt::format("the trainable variable '{}' of shape {} is used within model '{}' but is not registered, so the "
                    "model neither trains nor saves it; make it with add_weight",
                    variable.name(), variable.shape(), model.name()));
  }
  return messages;
}

Variables weights_and_seeds(const Layer& layer) {
  Variables all = layer.weights();
  for (const Layer& part : layers_within(layer)) {
    const LayerState& state = part.impl().state();
    all.insert(all.end(), state.seed_states.begin(), state.seed_states.end());
    all.insert(all.end(), state.recurrent_states.begin(), state.recurrent_states.end());
  }
  return all;
}

std::vector<std::string> warn_of_dropped_masks(const Model& model) {
  const auto makes_mask = [](const Layer& layer) {
    return layer.class_name() == "Masking" ||
           (layer.class_name() == "Embedding" && layer.impl().mask_use() == MaskUse::own);
  };
  if (!model.built() || !is_builtin_model(model) || std::ranges::none_of(layers_within(model), makes_mask)) return {};
  std::vector<std::string> messages = find_dropped_masks(model, model.input_specs());
  for (const std::string& message : messages) model.model_impl().add_warning(message);
  return messages;
}

std::vector<std::string> warn_of_unregistered_weights(const Model& model) {
  if (!model.built() || !has_user_layer(model)) return {};
  Tensors inputs;
  for (const TensorSpec& spec : model.input_specs()) inputs.push_back(TensorData::placeholder(spec));

  const RandomState earlier = random_state();
  const Interpreter::Suspended suspended;
  const RecordingNotes notes;
  ShapeInference inference;
  WeightAudit audit;
  try {
    model.call(inputs, {.training = true});
  } catch (const std::exception&) {
    // A layer may need real values in training. The audit then ends there, and a true fault comes up in the first step.
  }
  // The audit must not change the training's random numbers. Only a layer that was built here keeps what it drew.
  if (!notes.has_made_variable) give_back_seeds(earlier, notes.seeds_drawn);

  std::vector<std::string> messages = audit.findings(model);
  std::ranges::copy(audit.unkept_changes(model), std::back_inserter(messages));
  for (const std::string& message : messages) model.model_impl().add_warning(message);
  return messages;
}

}  // namespace tarn
