// PyTorch's state dictionaries.

#include <tarn/pretrained.hpp>

#include <set>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/base/call_scope.hpp"
#include "layers/onnx/windows.hpp"

namespace tarn {
namespace {

/// How one variable comes from entries of the dictionary.
struct StateBinding {
  Variable variable;
  std::vector<std::string> keys;
  /// Of each entry. They are checked before `convert` is called.
  Shape shape;
  std::function<Tensor(const Tensors&)> convert = [](const Tensors& entries) { return entries[0]; };
};

/// PyTorch flattens an image with its channels first, and Keras with them last. This gives, for each Dense layer that
/// takes such a row, the image's (pixels, channels).
std::map<const LayerImpl*, Shape> flattened_images(const Model& model) {
  std::map<const LayerImpl*, Shape> found;
  Config image_format;  // Of the latest convolution, while its axes are still in that order.
  std::optional<Shape> row;
  CallScope scope;
  scope.observer = [&](const Layer& layer, const Tensors& inputs, const CallOptions& /*options*/) {
    const std::string kind = layer.class_name();
    const Shape& shape = inputs[0].shape();
    if (kind.find("Conv") != std::string::npos) image_format = layer.get_config()["data_format"];
    if (kind == "Permute") image_format = {};
    if (kind == "Flatten" && shape.rank() > 2 && layer.get_config()["data_format"] == image_format) {
      const int64_t channels = shape[image_format == "channels_first" ? 1 : -1];
      row = Shape{shape.from(1).size() / channels, channels};
    }
    if (kind != "Dense") return;
    if (row && row->size() == shape[-1]) found[&layer.impl()] = *row;
    row.reset();
  };
  const ShapeInference inference;
  Tensors inputs;
  for (const TensorSpec& spec : known_inputs(model)) inputs.push_back(TensorData::placeholder(spec));
  model.call(inputs);
  return found;
}

class StateBindings {
 public:
  explicit StateBindings(const Model& model) : flattened_(flattened_images(model)) { add_model(model, ""); }

  std::map<const VariableData*, StateBinding> by_variable;

 private:
  void add_model(const Model& model, const std::string& prefix) {
    for (const Layer& layer : model.layers()) {
      const std::string own = prefix + layer.name() + ".";
      if (is_model(layer)) {
        add_model(Model(layer), own);
      } else if (!layer.impl().state().is_users) {
        add_layer(layer, own);
      }
    }
  }

  void add(const StateBinding& binding) { by_variable.emplace(&VariableData::of(binding.variable), binding); }

  void add_layer(const Layer& layer, const std::string& prefix) {
    static const std::map<std::string, const char*> vectors{{"bias", "bias"},
                                                            {"gamma", "weight"},
                                                            {"beta", "bias"},
                                                            {"scale", "weight"},
                                                            {"embeddings", "weight"},
                                                            {"moving_mean", "running_mean"},
                                                            {"moving_variance", "running_var"}};
    const std::string kind = layer.class_name();
    const LayerState& state = layer.impl().state();
    if (kind == "Bidirectional") {
      add_recurrent(state.inner[0].second, prefix, "");
      add_recurrent(state.inner[1].second, prefix, "_reverse");
    }
    add_recurrent(layer, prefix, "");
    for (const Weight& weight : state.weights) {
      const Variable& variable = weight.variable;
      const Shape& shape = variable.shape();
      if (vectors.contains(weight.name)) {
        add({variable, {prefix + vectors.at(weight.name)}, shape});
      } else if (weight.name == "alpha") {
        add({variable, {prefix + "weight"}, {shape.size()}, [shape](const Tensors& in) {
               return ops::reshape(in[0], shape);
             }});
      } else if (kind == "Dense") {
        add_matrix(layer, variable, prefix + "weight");
      } else if (kind.starts_with("Conv") || kind.starts_with("DepthwiseConv")) {
        const Shape taps = shape.slice(0, shape.rank() - 2);
        const Shape front = kind.starts_with("Conv") ? Shape{shape[-1], shape[-2]} : Shape{shape[-1] * shape[-2], 1};
        add({variable, {prefix + "weight"}, join(front, taps), [shape](const Tensors& in) {
               return ops::reshape(onnx::with_taps_first(in[0]), shape);
             }});
      }
    }
  }

  void add_matrix(const Layer& dense, const Variable& kernel, const std::string& key) {
    const Shape& shape = kernel.shape();
    const Shape image = flattened_.contains(&dense.impl()) ? flattened_.at(&dense.impl()) : Shape{1, shape[0]};
    add({kernel, {key}, {shape[1], shape[0]}, [=](const Tensors& in) {
           return ops::reshape(ops::transpose(ops::reshape(in[0], {shape[1], image[1], image[0]})), shape);
         }});
  }

  /// The first layer of PyTorch's module. Its GRU has the reset gate before the update gate.
  void add_recurrent(const Layer& layer, const std::string& prefix, const std::string& suffix) {
    const std::string kind = layer.class_name();
    const bool is_gru = kind == "GRU" && layer.get_config()["reset_after"] == true;
    if (!is_gru && kind != "LSTM" && kind != "SimpleRNN") return;
    const auto arranged = [is_gru](const Tensor& entry) {
      if (!is_gru) return ops::transpose(entry);
      const Tensors gates = ops::split(entry, 3);
      return ops::transpose(ops::concatenate({gates[1], gates[0], gates[2]}));
    };
    const auto key = [&](const char* stem) { return prefix + stem + "_l0" + suffix; };
    const Variables weights = layer.weights();
    for (const auto& [kernel, stem] : {std::pair(weights[0], "weight_ih"), {weights[1], "weight_hh"}}) {
      add({kernel, {key(stem)}, {kernel.shape()[1], kernel.shape()[0]}, [=](const Tensors& in) {
             return arranged(in[0]);
           }});
    }
    if (weights.size() < 3) return;
    add({weights[2], {key("bias_ih"), key("bias_hh")}, {weights[2].shape()[-1]}, [=](const Tensors& in) {
           return is_gru ? ops::stack({arranged(in[0]), arranged(in[1])}) : in[0] + in[1];
         }});
  }

  std::map<const LayerImpl*, Shape> flattened_;
};

std::string some_of(const char* kind, std::vector<std::string> names) {
  constexpr size_t most_listed = 20;
  const size_t count = names.size();
  if (count == 0) return "";
  if (count > most_listed) names.resize(most_listed);
  return fmt::format("\n  {} {}: {}{}", count, kind, comma_separated(names), count > most_listed ? ", ..." : "");
}

}  // namespace

StateDictReport load_state_dict(const Model& model, const NamedTensors& state, const StateDictOptions& options) {
  const StateBindings bindings(model);
  StateDictReport report;
  std::set<std::string> used;
  std::vector<std::pair<Variable, Tensor>> values;
  for (const NamedWeight& weight : model.named_weights()) {
    const auto bound = bindings.by_variable.find(&VariableData::of(weight.variable));
    const bool goes_by_path = state.contains(weight.path) || bound == bindings.by_variable.end();
    const StateBinding binding =
        goes_by_path ? StateBinding{weight.variable, {weight.path}, weight.variable.shape()} : bound->second;
    Tensors entries;
    for (const std::string& key : binding.keys) {
      used.insert(key);
      if (!state.contains(key)) {
        report.missing.push_back(key);
      } else if (state.at(key).shape() == binding.shape) {
        entries.push_back(state.at(key));
      } else if (options.skip_mismatch) {
        report.skipped.push_back(key);
      } else {
        fail("'{}' has shape {}, but the weight '{}' needs {}", key, state.at(key).shape(), weight.path, binding.shape);
      }
    }
    if (entries.size() == binding.keys.size()) values.emplace_back(weight.variable, binding.convert(entries));
  }
  for (const auto& entry : state) {
    // Batch normalization only counts its steps there.
    if (!used.contains(entry.first) && !entry.first.ends_with("num_batches_tracked"))
      report.unused.push_back(entry.first);
  }
  if (options.strict && !(report.missing.empty() && report.unused.empty())) {
    fail("the state dictionary does not fit model '{}':{}{}", model.name(), some_of("missing", report.missing),
         some_of("unused", report.unused));
  }
  for (const auto& [variable, value] : values) variable.assign(value.to(variable.dtype()).to(variable.device()));
  return report;
}

}  // namespace tarn
