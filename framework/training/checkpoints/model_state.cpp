#include "framework/training/checkpoints/model_state.hpp"

#include <algorithm>

#include "framework/models/custom_model.hpp"
#include "framework/models/weight_audit.hpp"

namespace tarn {
namespace {

/// Those of every CustomModel within, each with the layers that it trains.
std::vector<CustomModelImpl::NamedOptimizer> added_optimizers(const Layer& layer) {
  std::vector<CustomModelImpl::NamedOptimizer> all;
  for (const Layer& part : layers_within(layer)) {
    const CustomModelImpl* custom = custom_model_of(part);
    if (custom == nullptr) continue;
    for (const CustomModelImpl::NamedOptimizer& added : custom->optimizers) {
      all.push_back(added);
      if (added.trained.empty()) all.back().trained = {part};
    }
  }
  return all;
}

}  // namespace

Variables learned_weights(const Layer& layer) {
  Variables learned;
  for (const Layer& part : layers_within(layer)) {
    for (const Weight& weight : part.impl().state().weights) {
      if (weight.is_learned && is_floating(weight.variable.dtype())) learned.push_back(weight.variable);
    }
  }
  return learned;
}

Variables training_variables(const Layer& layer, FrozenSlots frozen) {
  Variables all = weights_and_seeds(layer);
  const auto append = [&](const Variables& more) { all.insert(all.end(), more.begin(), more.end()); };
  if (is_model(layer)) {
    const std::optional<CompileOptions>& options = Model(layer).compile_options();
    const Variables trained = frozen == FrozenSlots::kept ? learned_weights(layer) : layer.trainable_weights();
    if (options && options->optimizer.is_supported()) append(options->optimizer.variables(trained));
  }
  for (const CustomModelImpl::NamedOptimizer& added : added_optimizers(layer)) {
    Variables trained;
    for (const Layer& part : added.trained) {
      for (const Variable& weight : learned_weights(part)) {
        if (std::ranges::count(trained, weight) == 0) trained.push_back(weight);
      }
    }
    append(added.optimizer.variables(trained));
  }
  return all;
}

Config::Items layer_identities(const Layer& layer) {
  Config::Items identities;
  for (const Layer& part : layers_within(layer)) {
    Config identity = Config::object({{"class", part.class_name()}, {"trainable", part.trainable()}});
    const Config options = is_builtin_model(part) ? Config::object() : part.impl().get_config();
    for (const auto& [key, value] : options.members()) identity.set(key, value);
    identities.push_back(identity);
  }
  return identities;
}

Config optimizer_identity(const Optimizer& optimizer) {
  const Config config = optimizer.config();
  Config identity = Config::object({{"class", config["class_name"]}});
  for (const auto& [key, value] : config["config"].members()) identity.set(key, value);
  if (!identity["learning_rate"].is_object()) identity.erase("learning_rate");
  return identity;
}

Config::Items added_optimizer_identities(const Layer& layer) {
  Config::Items identities;
  for (const CustomModelImpl::NamedOptimizer& added : added_optimizers(layer)) {
    identities.push_back(optimizer_identity(added.optimizer));
    identities.back().set("key", added.key);
  }
  return identities;
}

}  // namespace tarn
