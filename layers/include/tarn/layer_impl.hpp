#pragma once

#include <tarn/fields.hpp>
#include <tarn/layer.hpp>
#include <tarn/op.hpp>
#include <tarn/ops/random.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct LayerState;

/// What `LayerImpl::add_weight` makes. `name` ends the weight's path in `named_weights`.
struct WeightOptions {
  std::string name{};
  Shape shape{};
  Initializer initializer = "glorot_uniform";
  bool trainable = true;
  Regularizer regularizer{};
  Constraint constraint{};
  std::optional<DType> dtype{};              ///< The layer's by default.
  std::optional<Shape> initializer_shape{};  ///< The shape that the initializer fills, and takes its fans from.
};

/// How Keras passes a layer its inputs, which saved graphs must follow.
enum class CallStyle {
  plain,       ///< One tensor, or a list of several.
  list,        ///< Always a list.
  separate,    ///< One argument each.
  with_states  ///< The first, and then a list of the others.
};

/// What a layer does with the masks of its inputs; see <tarn/mask.hpp>.
enum class MaskUse {
  dropped,  ///< A model warns of it.
  passed,   ///< Each output without a mask gets that of the first input.
  own       ///< `call` reads them with `mask_of`, and gives its outputs any with `with_mask`.
};

/// What a layer does. Derive from it, and wrap an instance in a Layer. Shapes are inferred by running `call` on
/// placeholders, so `call` must use only ops, and cope with sizes that are `unknown`.
class LayerImpl {
 public:
  /// Without a name, one is made from the class name, as in Keras.
  explicit LayerImpl(const std::string& name = {});
  LayerImpl(const LayerImpl&) = delete;
  LayerImpl& operator=(const LayerImpl&) = delete;
  virtual ~LayerImpl();

  /// The name under which configs and `register_layer` know the class.
  virtual std::string class_name() const = 0;
  /// Makes the weights. It is called once, before the first `call`.
  virtual void build(const Specs& /*inputs*/) {}
  /// The same, for a layer whose weights also depend on the call's keywords.
  virtual void build_call(const Specs& inputs, const Config& /*arguments*/) { build(inputs); }
  /// The outputs. Float inputs already have the type `dtype()`.
  virtual Tensors call(const Tensors& inputs, const CallOptions& options) const = 0;
  /// What its registered function needs to make it again, without `name`, `trainable` and `dtype`.
  virtual Config get_config() const { return Config::object(); }

  /// How Keras finds the class. An empty module marks a user's class.
  struct Origin {
    std::string module{};
    Config registered_name{};
  };
  virtual Origin origin() const { return {"", class_name()}; }

  /// Matters only for a layer that Keras is to load.
  virtual CallStyle call_style() const { return CallStyle::plain; }

  virtual MaskUse mask_use() const { return MaskUse::dropped; }

  /// For tarn's own code.
  LayerState& state() const { return *state_; }

 protected:
  /// Makes a weight of this layer, usually in `build`. It is allocated and initialized at its first use.
  Variable add_weight(const WeightOptions& options);
  /// Makes an inner layer's weights part of this one's. Saved files keep them under `key`.
  Layer add_layer(const std::string& key, const Layer& layer);
  /// A random stream that moves with the layer between devices, and that checkpoints keep.
  random::SeedGenerator add_seed_generator(std::optional<int64_t> seed);
  /// False while the layer is frozen.
  bool trainable() const;
  /// The float type of the call under way.
  DType dtype() const;

 private:
  std::unique_ptr<LayerState> state_;
};

}  // namespace tarn
