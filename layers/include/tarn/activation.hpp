#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

/// An activation by its Keras name, such as "relu", or by a name given to `register_activation`.
class ActivationFunction {
 public:
  /// "linear".
  ActivationFunction() = default;
  ActivationFunction(const std::string& name);
  ActivationFunction(const char* name) : ActivationFunction(std::string(name)) {}

  const std::string& name() const { return name_; }
  Tensor operator()(const Tensor& x) const { return function_ ? function_(x) : x; }

 private:
  std::string name_ = "linear";
  std::function<Tensor(const Tensor&)> function_;
};

/// Lets layers, configs and saved models use `function` under `name`.
void register_activation(const std::string& name, std::function<Tensor(const Tensor&)> function);

void from_config(const Config& config, ActivationFunction& value);
Config to_config(const ActivationFunction& value);

}  // namespace tarn
