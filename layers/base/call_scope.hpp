#pragma once

// Ways to change or watch the layer calls of one thread, without touching the layers.

#include <tarn/layer_gradcheck.hpp>

#include <unordered_map>

#include "autograd/core/dispatch.hpp"

namespace tarn {

/// While it lives, it is `current()` on its thread.
class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();
  static const CallScope* current();

  /// The type that every layer computes in.
  std::optional<DType> dtype;
  /// Sees each call before it runs.
  std::function<void(const Layer&, const Tensors&, const CallOptions&)> observer;

 private:
  const CallScope* outer_;
};

/// While it lives, some variables read as given tensors, and no variable changes.
class Substitution final : public Interpreter {
 public:
  /// The other variables are read on `device`, and their floats as `dtype`.
  Substitution(const Variables& variables, const Tensors& values, Device device, DType dtype);

  Tensor read(const Variable& variable) override;
  void assign(const Variable& variable, const Tensor& value) override {
    if (advances_seeds && variable.name() == "seed_state") variable.assign(value);
  }

  /// Lets random layers draw new numbers at each call.
  bool advances_seeds = false;

 private:
  std::unordered_map<const VariableData*, Tensor> values_;
  Device device_;
  DType dtype_;
};

/// `gradcheck` for a call with keywords.
GradcheckReport check_call(const Layer& layer, const Tensors& inputs, const Config& arguments,
                           const GradcheckOptions& options);

}  // namespace tarn
