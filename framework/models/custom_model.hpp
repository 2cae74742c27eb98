#pragma once

#include <tarn/custom_model.hpp>

#include <array>

#include "framework/models/model_impl.hpp"

namespace tarn {

/// The model behind a user's CustomModel. Its connections are C++ code, so as a graph it is one call of itself.
class CustomModelImpl final : public ModelImpl {
 public:
  explicit CustomModelImpl(CustomModel& owner) : ModelImpl(owner), owner_(owner) {}

  Layers layers() const override;
  Symbols inputs() const override { return inputs_; }
  Symbols outputs() const override;
  Specs input_specs() const override;
  Specs output_specs() const override;
  std::vector<std::string> output_names() const override;
  std::vector<Symbols> layer_outputs() const override;
  Model with_front_layers(const std::function<Layer()>& make) const override;

  /// Runs `call` on placeholders, which builds the member layers, and keeps the shapes.
  void infer_shapes(const Specs& inputs, const Config& arguments);

  /// Whether the class overrides `train_step`, or else `test_step`.
  bool overrides_step(bool is_training) const;
  void run_step(OwnStep& step, bool is_training) const;

  /// One from `add_optimizer`.
  struct NamedOptimizer {
    std::string key;
    Optimizer optimizer;
    Layers trained;  ///< None stands for the whole model.
  };
  std::vector<NamedOptimizer> optimizers;

 private:
  /// The model does not keep this handle, nor a Symbol that holds it, since it would then own itself.
  Layer handle() const;
  Specs in_current_type(Specs specs) const;
  Specs infer_outputs_for(const Specs& inputs, const Config& arguments);

  CustomModel& owner_;
  Symbols inputs_;
  Specs outputs_;
  Config arguments_;
  /// For testing and for training.
  mutable std::array<std::once_flag, 2> is_probed_;
  mutable std::array<bool, 2> overrides_{};
};

/// Null for any other layer.
CustomModelImpl* custom_model_of(const Layer& layer);

/// Whether the model has a `train_step`, or else a `test_step`, of its own.
bool has_own_step(const Model& model, bool training);

/// A "build_config": the shapes that a CustomModel and its members were built for, and which of them are frozen.
Config describe_build(const Layer& model);
/// Brings a model that its registered function has just made to that state. Keras's own "input_shape" serves too.
void build_from_config(const Layer& model, const Config& config);

/// A layer's inner layers under the names that files give them: their keys, with a number after any that repeats or
/// that the format has a use for.
std::vector<std::pair<std::string, Layer>> stored_members(const Layer& layer);
/// Warns if `load_model` could not tie a member of a CustomModel within `model` to its other uses.
void warn_of_shared_members(const Model& model);

}  // namespace tarn
