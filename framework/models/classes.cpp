#include "framework/models/classes.hpp"

#include <tarn/ops.hpp>
#include <tarn/tasks.hpp>

#include <algorithm>
#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/support/fail.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/rules.hpp"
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

/// Empty if the model has no built-in loss.
std::string compiled_loss_name(const Model& model) {
  const std::optional<CompileOptions>& settings = model.compile_options();
  const Config name = settings && !settings->loss.empty() ? settings->loss[0].config()["class_name"] : Config();
  return name.is_string() ? name.as_string() : "";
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
    kinds.push_back({model.output_specs()[kinds.size()].shape,
                     logits_behind(LogitActivation::softmax, output).defined(),
                     logits_behind(LogitActivation::sigmoid, output).defined()});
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
  if (predictions.shape()[1] > 1) {
    if (are_probabilities) return predictions;
    return task_of(model) == Task::several_labels ? ops::sigmoid(predictions) : ops::softmax(predictions);
  }
  const Tensor second = are_probabilities ? predictions : ops::sigmoid(predictions);
  return ops::concatenate({1 - second, second}, 1);
}

std::vector<std::string> class_names(const Model& model) {
  const DataFacts& facts = model.data_facts();
  const bool has_a_column_for_each = facts.class_names.empty() && facts.label_columns.size() > 1;
  std::vector<std::string> names = has_a_column_for_each ? facts.label_columns : facts.class_names;
  const std::optional<Shape> image = image_output_shape(model);
  const int64_t count = image ? std::max<int64_t>((*image)[2], 2) : class_count(model);
  for (int64_t i = std::ssize(names); i < count; ++i) {
    names.push_back(std::to_string(i < std::ssize(facts.label_values) ? facts.label_values[i] : i));
  }
  return names;
}

std::vector<ClassScore> ranked_classes(const Model& model, const Tensor& predictions) {
  const std::vector<double> probabilities = class_probabilities(model, predictions).to_vector<double>();
  const std::vector<std::string> names = class_names(model);
  std::vector<ClassScore> scores;
  for (int64_t i = 0; i < std::ssize(probabilities); ++i) scores.push_back({i, names[i], probabilities[i]});
  std::stable_sort(scores.begin(), scores.end(),
                   [](const ClassScore& a, const ClassScore& b) { return a.probability > b.probability; });
  return scores;
}

bool is_regression_loss(const std::string& name) {
  return name.starts_with("Mean") || name == "Huber" || name == "LogCosh" || name == "Poisson" ||
         name == "CosineSimilarity";
}

Task task_of(const Model& model) {
  const std::string loss = compiled_loss_name(model);
  const OutputKind kind = output_kinds(model).at(0);
  if (kind.is_softmax) return Task::classes;
  if (loss.empty() && model.data_facts().gives_numbers) return Task::numbers;
  if (is_regression_loss(loss) && model.data_facts().class_names.empty()) return Task::numbers;
  const bool has_own_odds = loss.starts_with("Binary") || (loss.empty() && kind.is_sigmoid);
  return has_own_odds && kind.shape[-1] > 1 ? Task::several_labels : Task::classes;
}

std::optional<Shape> image_output_shape(const Model& model) {
  const Specs outputs = model.output_specs();
  if (outputs.size() != 1 || outputs[0].shape.rank() != 4) return std::nullopt;
  const Shape& shape = outputs[0].shape;
  return is_channels_first(model) ? Shape{shape[2], shape[3], shape[1]} : shape.from(1);
}

TargetKind image_output_kind(const Model& model) {
  if (model.data_facts().targets != TargetKind::labels) return model.data_facts().targets;
  const std::string loss = compiled_loss_name(model);
  if (is_regression_loss(loss)) return TargetKind::images;
  const int64_t channels = image_output_shape(model).value()[2];
  const bool has_classes = output_kinds(model)[0].is_softmax || loss.find("Categorical") != std::string::npos;
  return has_classes || channels == 2 || channels > 4 ? TargetKind::masks : TargetKind::images;
}

Tensor with_channels_last(const Model& model, const Tensor& images) {
  return is_channels_first(model) ? ops::move_axis(images, 1, -1) : images;
}

Tensor classes_of_pixels(const Model& model, const Tensor& predictions) {
  const Tensor scores = with_channels_last(model, predictions);
  if (scores.shape()[-1] > 1) return ops::argmax(scores);
  return ops::greater_equal(ops::squeeze(scores, -1), output_kinds(model)[0].is_sigmoid ? 0.5 : 0).to(DType::int64);
}

double pixel_scale(const Model& model) {
  if (!output_kinds(model).at(0).is_sigmoid) return 1;
  return model.data_facts().images.value_or(ImageOptions()).depth == 8 ? UINT8_MAX : UINT16_MAX;
}

SoundOptions sound_options(const Model& model) {
  SoundOptions options = model.data_facts().sounds.value_or(SoundOptions());
  for (const Layer& layer : options.sample_rate == 0 ? layers_within(model) : Layers()) {
    if (layer.class_name() == "MelSpectrogram")
      options.sample_rate = std::llround(layer.get_config()["sampling_rate"].as_number());
  }
  const Specs inputs = model.input_specs();
  if (inputs.size() == 1 && inputs[0].shape.rank() <= 3 && inputs[0].shape.from(1).is_known()) {
    options.length = inputs[0].shape.from(1).size();
  }
  return options;
}

DataOptions data_options_for(const Model& model) {
  const DataFacts& facts = model.data_facts();
  DataOptions options{.class_names = facts.class_names,
                      .columns = facts.columns,
                      .class_count = class_count(model),
                      .label_columns = facts.label_columns,
                      .label_separator = facts.label_separator,
                      .column_facts = facts.column_facts,
                      .sounds = sound_options(model),
                      .ignore_label = facts.ignore_label,
                      .label_values = facts.label_values};
  if (facts.label_columns.size() == 1) {
    options.usual_label_column = facts.label_columns[0];
    options.label_columns.clear();
  }
  if (const std::optional<CompileOptions>& settings = model.compile_options();
      !facts.ignore_label && settings && !settings->loss.empty() && settings->loss[0]) {
    options.ignore_label = settings->loss[0].rule().ignore_class;
  }
  if (!model.built()) return options;
  try {
    options.images = image_options(model);
  } catch (const Error&) {
    return options;  // Its data is no images. If they are given all the same, their shape is reported.
  }
  if (const std::optional<Shape> shape = image_output_shape(model)) {
    options.class_count = std::max<int64_t>((*shape)[2], 2);
    options.target_shape = *shape;
    options.target_scale = 1 / pixel_scale(model);
    const bool takes_images = facts.targets == TargetKind::images ||
                              (facts.targets == TargetKind::labels && is_regression_loss(compiled_loss_name(model)));
    if (takes_images) options.targets = TargetKind::images;
  }
  return options;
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
    fail("the model's input has shape {}, which is not that of an image", inputs[0].shape);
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
