// A model written as a C++ class, and training steps of your own.
#pragma once

#include <tarn/layer_impl.hpp>
#include <tarn/model.hpp>

namespace tarn {

class CustomModelImpl;
struct OwnStep;

/// What a `train_step` or `test_step` works with: one batch, and the logs of the epoch.
class StepContext {
 public:
  /// On the model's device, with floats in the model's type. `y` and `sample_weight` are empty if the data has none.
  const Examples& batch() const;
  /// The handle of the model that the step belongs to. Calling it builds the model if need be, which `call` does not.
  const Model& model() const;
  /// For the layers that the step calls. `training` is true in a `train_step`.
  const CallOptions& options() const;
  /// The one that `compile` was given. Callbacks change its learning rate.
  const Optimizer& optimizer() const;

  /// The penalties of the model's weight regularizers, and of activity regularizers in the calls so far.
  Tensors regularization_losses() const;
  /// The loss that `compile` was given, with the batch's sample weights and the penalties above. This also logs "loss"
  /// and the compiled metrics, so a step may call it only once.
  Tensor compiled_loss(const Arrays& targets, const Arrays& outputs);

  /// Logs the mean of `value`. An epoch's log is the mean over its batches, each weighted by its size. Training stops
  /// if a value whose name ends in "loss" is NaN or infinite.
  void log(const std::string& name, const Tensor& value);

 private:
  friend class CustomModel;
  friend class CustomModelImpl;
  explicit StepContext(OwnStep* step) : step_(step) {}
  OwnStep& step() const;

  OwnStep* step_;
  bool is_left_to_tarn_ = false;
};

/// The base class of a model of your own, as `keras.Model` is. Register each member layer with `add_layer`, write
/// `call`, and get a Model from `make_model`:
///
///     class Classifier final : public CustomModel {
///      public:
///       std::string class_name() const override { return "Classifier"; }
///       Tensors call(const Tensors& inputs, const CallOptions& options) const override {
///         return {head_(hidden_(inputs[0], options), options)};
///       }
///
///      private:
///       Layer hidden_ = add_layer("hidden", Dense({.units = 32, .activation = "relu"}));
///       Layer head_ = add_layer("head", Dense({.units = 10}));
///     };
///
/// The model takes its input shapes from its first call, `build`, `fit` or `predict`. After `register_layer`,
/// `load_model` opens its files.
class CustomModel : public LayerImpl, public std::enable_shared_from_this<CustomModel> {
 public:
  explicit CustomModel(const std::string& name = {});
  ~CustomModel() override;

  /// A model that has steps of its own and never predicts can do without it.
  Tensors call(const Tensors& inputs, const CallOptions& options) const override;
  /// Calls `build`, and then `call` on placeholders, which builds the member layers.
  void build_call(const Specs& inputs, const Config& arguments) final;

  /// For tarn's own code.
  CustomModelImpl& model_impl() const { return *model_; }

 protected:
  /// Makes an optimizer besides the compiled one part of the model's checkpoints. It trains the weights of `trained`,
  /// or without those any weight of the model.
  Optimizer add_optimizer(const std::string& key, const Optimizer& optimizer, const Layers& trained = {});

 private:
  friend class CustomModelImpl;

  /// Override it to replace what `fit` and `train_on_batch` do with a batch. Use tapes and `Optimizer::apply`.
  ///
  /// The step is captured, so its C++ code runs only now and then: what changes from step to step must be a Variable,
  /// and random numbers must come from `add_seed_generator`. A change to another member is seen from the next epoch on.
  /// If the step throws, or would make any variable NaN or infinite, none of its assignments is made.
  virtual void train_step(StepContext& step) const;
  /// The same for `evaluate` and validation.
  virtual void test_step(StepContext& step) const;

  std::unique_ptr<CustomModelImpl> model_;
};

/// A Model of a new `Class(arguments...)`.
template <std::derived_from<CustomModel> Class, class... Arguments>
Model make_model(Arguments&&... arguments) {
  return Model(Layer(std::make_shared<Class>(std::forward<Arguments>(arguments)...)));
}

}  // namespace tarn
