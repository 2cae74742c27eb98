// C++ cannot list a class's members, so a layer that a user forgot to register is found by watching what a call uses.
#pragma once

#include <tarn/model.hpp>

#include <unordered_set>

#include "layers/base/call_scope.hpp"

namespace tarn {

/// While it lives, it notes the layers that this thread calls and the variables that it reads and assigns.
class WeightAudit final : public Interpreter {
 public:
  WeightAudit();
  Tensor read(const Variable& variable) override;
  void assign(const Variable& variable, const Tensor& value) override;

  /// A warning for each layer with state, and each trainable variable, that was used and is no part of `model`.
  std::vector<std::string> findings(const Layer& model) const;
  /// One for each other variable that was assigned and is no part of it.
  std::vector<std::string> unkept_changes(const Layer& model) const;

 private:
  CallScope scope_;
  Layers called_;
  Variables read_;
  Variables assigned_;
  std::unordered_set<const void*> noted_;
};

/// The weights and the states of the random streams of `layer` and all the layers within it.
Variables weights_and_seeds(const Layer& layer);

/// Audits a call on placeholders, if the model is built and holds a user's code. The findings are added to the model's
/// `warnings()`, and returned.
std::vector<std::string> warn_of_unregistered_weights(const Model& model);

/// Adds to the model's `warnings()` each layer within it that gets a mask and drops it, and gives those messages.
std::vector<std::string> warn_of_dropped_masks(const Model& model);

}  // namespace tarn
