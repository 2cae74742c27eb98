#pragma once

#include <tarn/symbol.hpp>
#include <tarn/training.hpp>

namespace tarn {

class ModelImpl;

/// One Symbol, or several.
struct SymbolList : Symbols {
  SymbolList(const Symbol& symbol) : Symbols{symbol} {}
  SymbolList(std::initializer_list<Symbol> symbols) : Symbols(symbols) {}
  SymbolList(Symbols symbols) : Symbols(std::move(symbols)) {}
};

/// For `Model::save` and `save_weights`.
struct SaveOptions {
  bool include_optimizer = true;  ///< Its state, which for Adam is twice the size of the weights.
};

/// For `Model::load_weights`.
struct LoadWeightsOptions {
  bool skip_mismatch = false;  ///< Leaves a weight as it is if the file's has another shape, as a new head's does.
};

/// A handle to a layer that is made of layers, and can be trained: a Sequential, a graph of layer calls, or a class of
/// your own (<tarn/custom_model.hpp>).
///
/// Data is converted to the type and device of the model's inputs. A missing channel axis of size 1 is added, and flat
/// rows are reshaped to the input's shape.
class Model : public Layer {
 public:
  /// The model that `layer` is; an error if it is none.
  explicit Model(const Layer& layer);

  /// The Functional API: the layer calls that lead from `inputs`, which are Inputs, to `outputs`.
  Model(const SymbolList& inputs, const SymbolList& outputs, const std::string& name = {});

  /// The model's own layers, without those within them. A graph's include its Inputs, and a Sequential's do not.
  Layers layers() const;
  /// A layer of this model by its name. One within a nested model has a path, such as "base/conv2d"; its bare name
  /// serves too if no other layer has it.
  Layer get_layer(const std::string& name) const;
  /// The output of a layer's first call in this model, from which to grow another model with the same `inputs()`. The
  /// name is as for `get_layer`. A model that is grown from within a nested one shares the layers up to that point.
  Symbol output_of(const std::string& layer_name) const;
  /// These four are empty until the input shape is known.
  Symbols inputs() const;
  Symbols outputs() const;
  std::vector<TensorSpec> input_specs() const;
  std::vector<TensorSpec> output_specs() const;

  /// Prints layers, shapes and parameter counts to standard output, or to `stream`.
  void summary() const;
  void summary(std::ostream& stream) const;
  /// Keras 3's JSON, with the compile settings and without weights.
  std::string to_json(int indent = -1) const;

  /// The config, weights and optimizer state: as a .keras archive, which Keras 3 opens too, or as a .safetensors file,
  /// which needs no library beyond tarn::framework.
  void save(const std::string& path) const;
  void save(const std::string& path, const SaveOptions& options) const;
  /// A .weights.h5 file.
  void save_weights(const std::string& path) const;
  void save_weights(const std::string& path, const SaveOptions& options) const;
  /// From a .weights.h5, legacy .h5 or .keras file, or from a .safetensors file of tarn's or of PyTorch's. Weights that
  /// do not fit are an error, and change nothing. The optimizer's state comes too if it fits, and so do an archive's
  /// `data_facts`.
  void load_weights(const std::string& path) const;
  /// Gives the names of the weights that it skipped, which `warnings()` also tell.
  std::vector<std::string> load_weights(const std::string& path, const LoadWeightsOptions& options) const;

  /// An ONNX file for prediction in float32, with a free batch axis. Other free sizes stay free too.
  void export_onnx(const std::string& path) const;

  /// Class names, and how images were resized. `fit` takes them from its Dataset, and `save` keeps them.
  const DataFacts& data_facts() const;
  void set_data_facts(const DataFacts& facts) const;

  /// Sets the optimizer, the losses and the metrics. A later call replaces all of them, and keeps the weights.
  void compile(const CompileOptions& options) const;
  /// Nothing until `compile` is called or a file supplies the settings.
  const std::optional<CompileOptions>& compile_options() const;

  /// Trains for some epochs, and gives the logs of each. `y` may be `{}` for a model with a `train_step` of its own.
  /// A loss that is not finite stops training with an Error, and leaves the weights as the step before left them.
  History fit(const Arrays& x, const Arrays& y, const FitOptions& options = {}) const;
  History fit(const Dataset& data, const FitOptions& options = {}) const;
  /// One step on all of `x`. The logs are from before its update.
  Logs train_on_batch(const Arrays& x, const Arrays& y, const Arrays& sample_weight = {}) const;
  /// The loss and the metrics over all the samples, with `training` false.
  Logs evaluate(const Arrays& x, const Arrays& y, const EvaluateOptions& options = {}) const;
  Logs evaluate(const Dataset& data, const EvaluateOptions& options = {}) const;

  /// (samples, ...) -> (samples, ...), a batch at a time, on the device of `x`. The second form is for several inputs
  /// or outputs. Safe to call from many threads at once.
  Tensor predict(const Tensor& x, const PredictOptions& options = {}) const;
  Tensors predict(const Tensors& x, const PredictOptions& options = {}) const;

  /// For tarn's own code.
  ModelImpl& model_impl() const;
};

/// Keras's name for a model that is made from inputs and outputs.
using Functional = Model;

/// Layers in a row. If the first is an Input, each is built and checked as it is added; otherwise at the first call.
class Sequential : public Model {
 public:
  Sequential() : Sequential(Layers()) {}
  Sequential(std::initializer_list<Layer> layers) : Sequential(Layers(layers)) {}
  explicit Sequential(const Layers& layers, const std::string& name = {});

  /// Appends a layer, whose name no other layer of the model may have.
  void add(const Layer& layer) const;
};

/// For each trainable weight, the gradient of each sample's compiled loss, stacked along a first axis. The model runs
/// as it does in `predict`, and regularizers are left out.
Tensors per_sample_gradients(const Model& model, const Arrays& x, const Arrays& y);

/// One class, and how likely a classifier finds it.
struct ClassScore {
  int64_t index = 0;
  std::string name{};
  double probability = 0;
};

/// Every class for an image file, the likeliest first. The image is prepared as those of the training were.
std::vector<ClassScore> classify_image(const Model& model, const std::string& path);

/// For `load_model` and `model_from_json`.
struct LoadOptions {
  /// The shape of one sample for each input, for a config whose sizes are free or missing.
  std::vector<Shape> input_shapes{};
  /// Layers to use in place of those with these names, such as a Lambda, whose code is never run.
  std::map<std::string, Layer> replacements{};
};

/// A model with fresh weights, from a Keras config. Its `warnings()` tell what was not understood.
Model model_from_json(std::string_view json, const LoadOptions& options = {});
/// From a JSON config, a .keras archive, a legacy .h5 file, a TensorFlow.js model, an ONNX file or a .safetensors
/// file that tarn saved, whatever the file is called, or from a model hub's folder.
Model load_model(const std::string& path, const LoadOptions& options = {});

}  // namespace tarn
