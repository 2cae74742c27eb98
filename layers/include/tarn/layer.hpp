#pragma once

#include <tarn/config.hpp>
#include <tarn/ops/collectives.hpp>
#include <tarn/variable.hpp>

namespace tarn {

class LayerImpl;
class Symbol;

/// The context of a call. A layer that has inner layers passes it on to them.
struct CallOptions {
  bool training = false;
  Config arguments{};         ///< A layer's own call keywords, as in Keras.
  Tensors* losses = nullptr;  ///< Receives the penalties of activity regularizers.
  int64_t first_sample = 0;   ///< Where these samples start in a larger batch; random layers count from there.
  /// How many samples there are, or 0 if that is the first input's first axis. It keeps `first_sample` right for a
  /// layer behind a reshape that folds another axis, such as time, into the batch.
  int64_t sample_count = 0;
  /// The ranks that hold the rest of the batch, for `ops::all_reduce`. Without `sync_batch_norm` there are none.
  BatchShard shard{};
};

/// A handle to a layer. Copies refer to the same layer and weights. Weights are made at the first call or `build`.
class Layer {
 public:
  explicit Layer(std::shared_ptr<LayerImpl> impl);

  Tensor operator()(const Tensor& input, const CallOptions& options = {}) const;
  /// For any number of inputs and outputs.
  Tensors call(const Tensors& inputs, const CallOptions& options = {}) const;

  /// A call with `values` in place of the trainable weights, or of all of them, so that `grad` and `vmap` can treat
  /// them as arguments. No weight changes, not even a moving average.
  Tensors stateless_call(const Tensors& values, const Tensors& inputs, const CallOptions& options = {}) const;

  /// The Functional API: these add a call to a graph.
  Symbol operator()(const Symbol& input, const Config& arguments = {}) const;
  Symbol operator()(std::initializer_list<Symbol> inputs, const Config& arguments = {}) const;
  std::vector<Symbol> connect(const std::vector<Symbol>& inputs, const Config& arguments = {}) const;

  /// Shapes include the batch axis, and may hold `unknown`. These build the layer, but allocate and run nothing.
  void build(const Shape& input_shape) const { compute_output_specs({{input_shape}}); }
  Shape compute_output_shape(const Shape& input_shape) const;
  std::vector<TensorSpec> compute_output_specs(const std::vector<TensorSpec>& inputs,
                                               const Config& arguments = {}) const;
  bool built() const;

  const std::string& name() const;
  std::string class_name() const;
  /// The constructor's options, with `name`, `trainable` and `dtype`.
  Config get_config() const;
  /// What was noticed while its config or file was read, and in training. For a model, also why a step of it runs op by
  /// op.
  const std::vector<std::string>& warnings() const;

  /// In Keras's order, with those of inner layers, each once.
  Variables weights() const;
  Variables trainable_weights() const;
  Variables non_trainable_weights() const;
  int64_t count_params() const;
  /// The values of `weights()` now, which later training leaves as they are.
  Tensors get_weights() const;
  /// Changes nothing unless every value fits.
  void set_weights(const Tensors& values) const;
  /// The penalties of the weight regularizers, for a hand-written loop to add to its loss.
  Tensors regularization_losses() const;

  bool trainable() const;
  /// Also for inner layers. A frozen BatchNormalization uses its moving statistics even in training.
  void set_trainable(bool trainable) const;

  DType dtype() const;
  Device device() const;
  /// These move the layer itself, for all its handles. Float inputs are converted to the layer's type.
  void to(Device device) const;
  void to(DType dtype) const;

  LayerImpl& impl() const { return *impl_; }
  friend bool operator==(const Layer&, const Layer&) = default;

 private:
  std::shared_ptr<LayerImpl> impl_;
};

using Layers = std::vector<Layer>;

/// From and to Keras's {"class_name": ..., "config": ...}.
Layer layer_from_config(const Config& description);
Config serialize_layer(const Layer& layer);

/// Lets configs and saved models use a layer of your own. `make` receives what its `get_config` gave.
void register_layer(const std::string& class_name, std::function<Layer(const Config&)> make);
/// The built-in and registered class names, sorted.
std::vector<std::string> registered_layers();

namespace detail {

template <size_t Length>
struct ClassName {
  char text[Length]{};
  constexpr ClassName(const char (&name)[Length]) {
    for (size_t i = 0; i < Length; ++i) text[i] = name[i];
  }
};

Layer make_builtin(const char* class_name, const void* options, const std::type_info& options_type);

}  // namespace detail

/// The type of each built-in layer. Its constructor checks the options.
template <detail::ClassName Name, class Options>
class BuiltinLayer : public Layer {
 public:
  explicit BuiltinLayer(const Options& options = {})
      : Layer(detail::make_builtin(Name.text, &options, typeid(Options))) {}
};

/// For layers that have no other option.
struct NameOptions {
  std::string name{};
};

}  // namespace tarn
