#include <tarn/activation.hpp>
#include <tarn/ops.hpp>

#include <algorithm>
#include <numbers>
#include <set>

#include "autograd/capture/recording.hpp"
#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "layers/activations/logits.hpp"
#include "layers/activations/selu.hpp"
#include "layers/base/layer_state.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

using Function = std::function<Tensor(const Tensor&)>;
using namespace ops;

/// The gradient is zero at both corners.
Tensor relu6(const Tensor& x) {
  const Tensor y = relu(x);
  return where(greater_equal(y, 6), 6, y);
}

Tensor hard_sigmoid(const Tensor& x) { return relu6(x + 3) / 6; }
Tensor elu(const Tensor& x, double alpha) { return where(greater(x, 0), x, alpha * expm1(where(greater(x, 0), 0, x))); }

Tensor glu(const Tensor& x) {
  const int64_t size = x.shape()[-1];
  if (size % 2 != 0) fail("glu needs a last axis of even size, got shape {}", x.shape());
  return slice_axis(x, -1, {0, size / 2}) * sigmoid(slice_axis(x, -1, {size / 2, size}));
}

/// The projection onto the probability simplex. An entry stays above zero if the larger ones lead it by less than 1 in
/// all. For (1, 0.5, -1) the leads are 0, 0.5 and 3.5, so the first two stay, and are shifted to (0.75, 0.25).
Tensor sparsemax(const Tensor& x) {
  const Tensor lead = relu(expand_dims(x, -2) - expand_dims(x, -1));
  const Tensor kept = less(sum(lead, -1), 1).to(x.dtype());
  return kept * (x - (sum(kept * x, -1, true) - 1) / sum(kept, -1, true));
}

Catalog<Function>& activation_catalog() {
  const Function silu = [](const Tensor& x) { return x * sigmoid(x); };
  const Function hard_silu = [](const Tensor& x) { return x * hard_sigmoid(x); };
  static Catalog<Function> functions(
      "activation",
      {{"linear", nullptr},
       {"celu", [](const Tensor& x) { return elu(x, 1); }},
       {"elu", [](const Tensor& x) { return elu(x, 1); }},
       {"exponential", ops::exp},
       {"gelu", [](const Tensor& x) { return 0.5 * x * (1 + erf(x * (std::numbers::sqrt2 / 2))); }},
       {"glu", glu},
       {"hard_shrink", [](const Tensor& x) { return where(less_equal(abs(x), 0.5), 0, x); }},
       {"hard_sigmoid", hard_sigmoid},
       {"tarn>hard_sigmoid_keras2", [](const Tensor& x) { return clip(0.2 * x + 0.5, 0, 1); }},
       {"hard_silu", hard_silu},
       {"hard_swish", hard_silu},
       {"hard_tanh", [](const Tensor& x) { return where(greater(abs(x), 1), sign(x), x); }},
       {"leaky_relu", [](const Tensor& x) { return where(less(x, 0), 0.2 * x, x); }},
       {"log_sigmoid", [](const Tensor& x) { return -softplus(-x); }},
       {"log_softmax", [](const Tensor& x) { return log_softmax(x); }},
       {"mish", [](const Tensor& x) { return x * tanh(softplus(x)); }},
       {"relu", relu},
       {"relu6", relu6},
       {"selu", [](const Tensor& x) { return selu_scale * elu(x, selu_alpha); }},
       {"sigmoid", [](const Tensor& x) { return activate_logits(LogitActivation::sigmoid, x); }},
       {"silu", silu},
       {"soft_shrink", [](const Tensor& x) { return relu(x - 0.5) - relu(-0.5 - x); }},
       {"softmax", [](const Tensor& x) { return activate_logits(LogitActivation::softmax, x); }},
       {"softplus", softplus},
       {"softsign", [](const Tensor& x) { return x / (abs(x) + 1); }},
       {"sparse_plus", [](const Tensor& x) { return where(greater_equal(x, 1), x, square(relu(x + 1)) / 4); }},
       {"sparse_sigmoid", [](const Tensor& x) { return clip(0.5 * (x + 1), 0, 1); }},
       {"sparsemax", sparsemax},
       {"squareplus", [](const Tensor& x) { return (x + sqrt(x * x + 4)) / 2; }},
       {"swish", silu},
       {"tanh", ops::tanh},
       {"tanh_shrink", [](const Tensor& x) { return x - tanh(x); }}});
  return functions;
}

/// Keras saves an activation of its own as a bare name. A function object is thus the user's, or TensorFlow's.
bool is_users_function(const NamedConfig& named) {
  static const std::set<std::string> of_tensorflow{"elu",      "gelu",     "leaky_relu", "log_softmax", "relu",
                                                   "relu6",    "selu",     "sigmoid",    "silu",        "softmax",
                                                   "softplus", "softsign", "tanh"};
  return named.is_function && !of_tensorflow.contains(named.name) && !named.name.starts_with("tarn>");
}

bool is_registered_by_user(const std::string& name) {
  return activation_catalog().find(name) && !activation_catalog().is_builtin(name);
}

Function function_named(const std::string& name) {
  return describes_users_object(name) ? activation_catalog().users_entry(name) : activation_catalog().at(name);
}

}  // namespace

ActivationFunction::ActivationFunction(const std::string& name) : name_(name), function_(function_named(name)) {}

ActivationFunction::ActivationFunction(const Layer& layer)
    : name_(layer.class_name()),
      function_([layer](const Tensor& x) { return layer(x); }),
      layer_(std::make_shared<const Layer>(layer)) {
  // The layer is called without the mode of training and without the list of penalties.
  static const std::vector<std::string> activations{"Activation", "ELU", "LeakyReLU", "PReLU", "ReLU", "Softmax"};
  const LayerState& state = layer.impl().state();
  if (!state.is_users && std::ranges::count(activations, name_) == 0) {
    fail("{} cannot serve as an activation; expected one of {}", place_of(layer), comma_separated(activations));
  }
  if (state.activity_regularizer) {
    fail("{} cannot serve as an activation with an activity_regularizer", place_of(layer));
  }
}

void register_activation(const std::string& name, Function function) {
  // As a user's code it is traced again for each call, so a change to what it captures is seen.
  const auto call = [function = std::move(function)](const Tensors& x) { return Tensors{function(x[0])}; };
  activation_catalog().add(name, [call](const Tensor& x) { return capture::call_users_code(call, {x}, true)[0]; });
}

void from_config(const Config& config, ActivationFunction& value) {
  const NamedConfig named(config);
  const bool is_class = config.is_object() && !named.is_function;
  if (is_class && (named.is_users || !activation_catalog().find(named.name))) {
    value = ActivationFunction(layer_from_config(config));
  } else if (is_class && !named.options.members().empty()) {
    fail("the activation '{}' takes no options, got {}", named.name, shown(named.options));
  } else if (named.name == "Addons>mish") {
    value = "mish";  // TensorFlow Addons has the same formula.
  } else if (is_users_function(named) && !is_registered_by_user(named.name)) {
    value = named.users_name();
  } else {
    value = named.name;
  }
}

Config to_config(const ActivationFunction& value) {
  if (const Layer* layer = value.layer()) {
    Config description = serialize_layer(*layer);
    // Keras builds an activation's weights before it loads them only if it is told the shape.
    if (!layer->weights().empty() && layer->built()) {
      const Shape& input = layer->impl().state().build_inputs.at(0).shape;
      description.set("build_config", Config::object({{"input_shape", to_config(input.with(0, unknown))}}));
    }
    return description;
  }
  // Keras looks a bare string up among its own activations only.
  if (activation_catalog().is_builtin(value.name()) && !value.name().starts_with("tarn>")) return value.name();
  return keras_function(value.name());
}

Tensor activate_logits(LogitActivation kind, const Tensor& logits) {
  Tensor probabilities = kind == LogitActivation::softmax ? softmax(logits) : sigmoid(logits);
  TensorData::of(probabilities).logits = logits;
  TensorData::of(probabilities).logits_of_softmax = kind == LogitActivation::softmax;
  return probabilities;
}

Tensor logits_behind(LogitActivation kind, const Tensor& probabilities) {
  const TensorData& data = TensorData::of(probabilities);
  return data.logits_of_softmax == (kind == LogitActivation::softmax) && !is_watched(probabilities) ? data.logits
                                                                                                    : Tensor();
}

}  // namespace tarn
