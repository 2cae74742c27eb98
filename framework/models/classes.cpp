#include "framework/models/classes.hpp"

#include <tarn/ops.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn {

namespace {

bool keeps_probabilities(const Layer& layer) {
  const std::string kind = layer.class_name();
  return kind == "Flatten" || kind == "Reshape" || kind == "Identity" || kind == "Dropout" || kind == "Average" ||
         kind.starts_with("GlobalAveragePooling");
}

/// The output before any last layers that leave probabilities as probabilities.
Symbol last_computed(Symbol output) {
  while (keeps_probabilities(output.layer())) output = Symbol(output.call()->inputs.at(0));
  return output;
}

}  // namespace

std::vector<OutputKind> output_kinds(const Model& model) {
  const Specs specs = known_inputs(model);
  Symbols sources = model.outputs();
  for (Symbol& source : sources) source = last_computed(source);
  const Model trimmed(model.inputs(), sources, model.name());
  ShapeInference inference;
  Tensors inputs;
  for (const TensorSpec& spec : specs) inputs.push_back(TensorData::placeholder(spec));
  std::vector<OutputKind> kinds;
  for (const Tensor& output : trimmed.call(inputs)) {
    kinds.push_back({model.output_specs()[kinds.size()].shape, logits_behind(Squashing::softmax, output).defined(),
                     logits_behind(Squashing::sigmoid, output).defined()});
  }
  return kinds;
}

int64_t class_count(const Model& model) {
  const Specs outputs = model.output_specs();
  if (outputs.size() != 1 || outputs[0].shape.rank() != 2 || outputs[0].shape[1] == unknown) return 0;
  return std::max<int64_t>(outputs[0].shape[1], 2);
}

Tensor class_probabilities(const Model& model, const Tensor& predictions) {
  const OutputKind kind = output_kinds(model).at(0);
  const bool are_probabilities = kind.is_softmax || kind.is_sigmoid;
  if (predictions.shape()[1] > 1) return are_probabilities ? predictions : ops::softmax(predictions);
  const Tensor second = are_probabilities ? predictions : ops::sigmoid(predictions);
  return ops::concatenate({1 - second, second}, 1);
}

std::vector<std::string> class_names(const Model& model) {
  std::vector<std::string> names = model.data_facts().class_names;
  while (std::ssize(names) < class_count(model)) names.push_back(std::to_string(names.size()));
  return names;
}

ImageOptions image_options(const Model& model) {
  if (model.data_facts().images) return *model.data_facts().images;
  const Specs inputs = known_inputs(model);
  Shape sample = inputs[0].shape.from(1);
  const bool has_channels_first = sample.rank() == 3 && is_channels_first(model);
  if (has_channels_first) sample = {sample[1], sample[2], sample[0]};
  // Flat rows are taken as square grey images, as MNIST's are.
  const auto side = sample.rank() == 1 ? std::llround(std::sqrt(std::max<int64_t>(sample[0], 0))) : 0;
  if (side > 0 && side * side == sample[0]) sample = {side, side};
  if (sample.rank() == 2) sample.push_back(1);
  if (inputs.size() != 1 || sample.rank() != 3) {
    fail("the model's input has shape {}, which is not that of a picture", inputs[0].shape);
  }
  const bool is_free = !sample.slice(0, 2).is_known();
  return {is_free ? 0 : sample[0], is_free ? 0 : sample[1], sample[2], "stretch",
          has_channels_first ? "channels_first" : "channels_last"};
}

bool is_channels_first(const Model& model) {
  // A model from ONNX moves its input's channels last before any layer that has a format.
  const Specs inputs = model.input_specs();
  const Layers layers = model.layers();
  const bool starts_by_moving_channels = std::ranges::any_of(layers, [](const Layer& layer) {
    return layer.class_name() == "Permute" && layer.get_config()["dims"] == Config::list({2, 3, 1});
  });
  const auto could_be_colors = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  if (starts_by_moving_channels && inputs.size() == 1 && inputs[0].shape.rank() == 4 &&
      could_be_colors(inputs[0].shape[1]))
    return true;
  for (const Layer& layer : layers_within(model)) {
    const Config format = is_model(layer) ? Config() : layer.get_config()["data_format"];
    if (format.is_string()) return format == "channels_first";
  }
  return false;
}

}  // namespace tarn
