#include <tarn/layer_gradcheck.hpp>
#include <tarn/ops/random.hpp>

#include "backends/support/fail.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn {

GradcheckReport check_call(const Layer& layer, const Tensors& inputs, const Config& arguments,
                           const GradcheckOptions& options) {
  Specs specs;
  std::vector<std::string> names;
  for (const Tensor& input : inputs) {
    names.push_back(inputs.size() == 1 ? "input" : fmt::format("input {}", specs.size()));
    specs.push_back(input.spec());
  }
  layer.compute_output_specs(specs, arguments);
  const Variables weights = layer.trainable_weights();
  Tensors all = inputs;
  for (const Variable& weight : weights) {
    all.push_back(weight);
    names.push_back(weight.name());
  }

  const auto function = [&](const Tensors& values) {
    const auto first_weight = values.begin() + std::ssize(inputs);
    CallScope scope;
    DType dtype = DType::boolean;
    for (const Tensor& value : values) dtype = promote_types(dtype, value.dtype());
    scope.dtype = dtype;
    Substitution substitution(weights, {first_weight, values.end()}, values[0].device(), *scope.dtype);
    return layer.call({values.begin(), first_weight}, {.training = options.training, .arguments = arguments});
  };
  GradcheckOptions settings = options;
  settings.device = options.device.value_or(layer.device());
  return detail::check_function(function, all, settings, names);
}

GradcheckReport gradcheck(const Layer& layer, const Tensors& inputs, const GradcheckOptions& options) {
  return check_call(layer, inputs, {}, options);
}

GradcheckReport gradcheck(const Layer& layer, const Tensor& input, const GradcheckOptions& options) {
  return gradcheck(layer, Tensors{input}, options);
}

GradcheckReport gradcheck(const Layer& layer, const Shape& input_shape, const GradcheckOptions& options) {
  return gradcheck(layer, random::normal(input_shape, {.seed = options.seed}), options);
}

}  // namespace tarn
