#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

class Layer;

/// An activation by its Keras name, such as "relu", or by a name given to `register_activation`.
class ActivationFunction {
 public:
  /// "linear".
  ActivationFunction() = default;
  ActivationFunction(const std::string& name);
  ActivationFunction(const char* name) : ActivationFunction(std::string(name)) {}

  /// A layer such as LeakyReLU or PReLU. Its weights count among those of the layer that it is given to.
  explicit ActivationFunction(const Layer& layer);

  /// For a layer, its class name.
  const std::string& name() const { return name_; }
  /// Null for a function.
  const Layer* layer() const { return layer_.get(); }
  Tensor operator()(const Tensor& x) const { return function_ ? function_(x) : x; }

 private:
  std::string name_ = "linear";
  std::function<Tensor(const Tensor&)> function_;
  std::shared_ptr<const Layer> layer_;
};

/// Lets layers, configs and saved models use `function` under `name`.
void register_activation(const std::string& name, std::function<Tensor(const Tensor&)> function);

/// From and to Keras's forms: a name, a function object or a layer's description.
void from_config(const Config& config, ActivationFunction& value);
Config to_config(const ActivationFunction& value);

}  // namespace tarn
