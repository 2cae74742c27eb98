#pragma once

#include <tarn/config.hpp>
#include <tarn/ops/collectives.hpp>
#include <tarn/variable.hpp>

#include <tuple>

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

/// A weight, and where it lies within a layer or a model.
struct NamedWeight {
  std::string path;
  Variable variable;
};

/// A handle to a layer. Copies refer to the same layer and weights. Weights are made at the first call or `build`.
class Layer {
 public:
  /// Wraps a layer of your own; see LayerImpl.
  explicit Layer(std::shared_ptr<LayerImpl> impl);

  /// Runs a layer with one input and one output. The first axis is the batch.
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
  /// Whether its weights have been made.
  bool built() const;

  /// As given, or made from the class name as in Keras: dense, dense_1, ...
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
  /// `weights()`, each with a path that is unique, and the same after saving and loading: "kernel" for this layer's
  /// own, and "encoder/attention/query_dense/kernel" further in. A model's layers go by their names, and the parts of a
  /// composite layer by their keys. A shared layer appears under its first path.
  std::vector<NamedWeight> named_weights() const;
  /// The weight with that path. A miss is an error that suggests the nearest one.
  Variable weight(std::string_view path) const;
  /// The number of elements in `weights()`.
  int64_t count_params() const;
  /// The values of `weights()` now, which later training leaves as they are.
  Tensors get_weights() const;
  /// Changes nothing unless every value fits.
  void set_weights(const Tensors& values) const;
  /// The penalties of the weight regularizers, for a hand-written loop to add to its loss.
  Tensors regularization_losses() const;

  /// False if the layer is frozen.
  bool trainable() const;
  /// Also for inner layers. A frozen BatchNormalization uses its moving statistics even in training.
  void set_trainable(bool trainable) const;

  /// The float type in which it computes.
  DType dtype() const;
  Device device() const;
  /// These move the layer itself, for all its handles. Float inputs are converted to the layer's type.
  void to(Device device) const;
  void to(DType dtype) const;

  /// The object behind the handle.
  LayerImpl& impl() const { return *impl_; }
  /// Whether two handles refer to the same layer.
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

/// The options that a constructor also takes by position, as pointers to members in Keras's order; at most four.
template <class Options>
inline constexpr auto leading_options = std::tuple<>();

/// Their types, padded to four. Only its result type is used.
template <class Options, class... Types>
std::tuple<Types..., std::nullptr_t, std::nullptr_t, std::nullptr_t, std::nullptr_t> leading_types(
    std::tuple<Types Options::*...> members);

/// A parameter in whose place the named options may also stand. It converts as T does, but has no constructor from an
/// initializer_list. GCC 12 lets a class with one take designated initializers, so that `{.groups = 2}` would pass for
/// the strides `{2}`.
template <class T>
struct Argument {
  static constexpr bool is_list = std::same_as<T, Sizes> || std::same_as<T, Padding> || std::same_as<T, Numbers>;
  using Item = std::conditional_t<std::same_as<T, Numbers>, double, int64_t>;

  template <std::convertible_to<T> Given>
  Argument(Given given) : value(std::move(given)) {}
  Argument(Item first, Item second) requires is_list : value{first, second} {}
  Argument(Item first, Item second, Item third) requires is_list : value{first, second, third} {}

  T value;
};

[[noreturn]] void fail_for_repeated_option(const char* class_name, size_t position);

}  // namespace detail

/// The type of each built-in layer. Its constructor checks the options. It takes them by name, or the leading ones by
/// position, as Keras does, and then the others by name:
///
///     Conv2D({.filters = 32, .kernel_size = 3, .activation = "relu"})
///     Conv2D(32, {3, 5})
///     Conv2D(32, 3, {.activation = "relu"})
///
/// A lone argument in braces is the options struct: `MaxPooling2D({2, 3})` has pool size 2 and stride 3, and
/// `MaxPooling2D(Sizes{2, 3})` has windows of 2 by 3. Only a list that can be no struct, as in `Reshape({7, 7})`, is
/// the first option.
template <detail::ClassName Name, class Options>
class BuiltinLayer : public Layer {
  using Types = decltype(detail::leading_types<Options>(detail::leading_options<Options>));
  using First = std::tuple_element_t<0, Types>;
  using Second = detail::Argument<std::tuple_element_t<1, Types>>;
  using Third = detail::Argument<std::tuple_element_t<2, Types>>;
  using Fourth = detail::Argument<std::tuple_element_t<3, Types>>;
  static constexpr size_t leading_count = std::tuple_size_v<decltype(detail::leading_options<Options>)>;

  template <class T>
  static constexpr bool is_first_option =
      leading_count >= 1 && std::is_convertible_v<const T&, First> && !std::is_convertible_v<const T&, Options> &&
      !(std::is_floating_point_v<T> && std::is_integral_v<First>);

 public:
  // Braces can often be read in two ways. A constructor is a template, if only by `class = void`, where it must lose
  // that tie.

  explicit BuiltinLayer(const Options& options = {})
      : Layer(detail::make_builtin(Name.text, &options, typeid(Options))) {}

  template <class T>
  explicit BuiltinLayer(const T& first) requires is_first_option<T> : BuiltinLayer(with_leading({}, First(first))) {}

  template <class = void>
  explicit BuiltinLayer(const First& list) requires std::same_as<First, std::vector<int64_t>>
      : BuiltinLayer(with_leading({}, list)) {}

  template <class = void>
  explicit BuiltinLayer(const First& first, const Options& others) requires(leading_count >= 1)
      : BuiltinLayer(with_leading(others, first)) {}

  explicit BuiltinLayer(const First& first, const Second& second) requires(leading_count >= 2)
      : BuiltinLayer(with_leading({}, first, second.value)) {}

  template <class = void>
  explicit BuiltinLayer(const First& first, const Second& second, const Options& others) requires(leading_count >= 2)
      : BuiltinLayer(with_leading(others, first, second.value)) {}

  explicit BuiltinLayer(const First& first, const Second& second, const Third& third) requires(leading_count >= 3)
      : BuiltinLayer(with_leading({}, first, second.value, third.value)) {}

  template <class = void>
  explicit BuiltinLayer(const First& first, const Second& second, const Third& third,
                        const Options& others) requires(leading_count >= 3)
      : BuiltinLayer(with_leading(others, first, second.value, third.value)) {}

  explicit BuiltinLayer(const First& first, const Second& second, const Third& third, const Fourth& fourth,
                        const Options& others = {}) requires(leading_count >= 4)
      : BuiltinLayer(with_leading(others, first, second.value, third.value, fourth.value)) {}

  /// Copies the handle. `Conv2D({32, 3})` could also be a copy of `Conv2D(32, 3)`, so this too is a template, and the
  /// deleted constructor keeps the compiler from declaring a plain one.
  template <class = void>
  BuiltinLayer(const BuiltinLayer& other) noexcept : Layer(other) {}
  BuiltinLayer(const volatile BuiltinLayer&) = delete;
  BuiltinLayer& operator=(const BuiltinLayer&) = default;

 private:
  template <class... Values>
  static Options with_leading(Options options, const Values&... values) {
    set_leading<0>(options, values...);
    return options;
  }

  template <size_t Index, class Value, class... Later>
  static void set_leading(Options& options, const Value& value, const Later&... later) {
    constexpr auto member = std::get<Index>(detail::leading_options<Options>);
    const Options defaults{};
    const bool is_repeated = to_config(options.*member) != to_config(defaults.*member);
    if (is_repeated) detail::fail_for_repeated_option(Name.text, Index + 1);
    options.*member = value;
    if constexpr (sizeof...(Later) > 0) set_leading<Index + 1>(options, later...);
  }
};

/// For layers that have no other option.
struct NameOptions {
  std::string name{};
};

}  // namespace tarn
