#include "framework/formats/onnx/model_builder.hpp"

#include <tarn/layers/core.hpp>
#include <tarn/layers/reshaping.hpp>

#include <cmath>
#include <numeric>

#include "layers/config/names.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn::onnx {
namespace {

Shape shape_in(Layout layout, const Shape& shape) {
  return layout == Layout::as_filed ? shape : join(join({shape[0]}, shape.from(2)), {shape[1]});
}

bool treats_axes_alike(const FileNode& node, int64_t operator_set) {
  static const std::set<std::string> elementwise{
      "Abs",  "Add", "Celu", "Clip", "Div",   "Elu", "Erf",        "Exp",  "Gelu", "HardSigmoid", "Log", "Max",
      "Mean", "Min", "Mul",  "Neg",  "PRelu", "Pow", "Reciprocal", "Selu", "Sqrt", "Sub",         "Sum", "Swish"};
  // Before operator set 7, broadcasting goes by the places of axes.
  return operator_set >= 7 && elementwise.contains(node.type);
}

/// Letters, digits, dots and underscores, as in "layer1_0_conv1_Conv" for "/layer1/0/conv1/Conv".
std::string plain_name(const std::string& name) {
  std::string plain;
  for (const char letter : name) {
    const bool is_kept = (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
                         (letter >= 'A' && letter <= 'Z') || letter == '.' || letter == '_' || letter == '-';
    if (is_kept || !plain.empty()) plain += is_kept ? letter : '_';
  }
  return plain.empty() ? "layer" : plain;
}

}  // namespace

/// Writes the config of one OnnxOperator layer, and collects its inputs and weights.
class ModelBuilder::OperatorWriter {
 public:
  OperatorWriter(ModelBuilder& builder, Layout layout) : builder_(builder), graph_(builder.graph), layout_(layout) {}

  Symbols connect(const FileNode& node, const std::string& name, bool needs_whole_batch = false) {
    for (const FileNode* earlier : shape_arithmetic_of(node)) describe(*earlier, false);
    describe(node, true);
    // A layer needs an input, even if it only gives a constant.
    if (inputs_.empty()) refer_to_data(graph_.file.inputs[0].name);
    Config::Items specs;
    for (const std::string& output : node.outputs) {
      const TensorSpec spec = output.empty() ? TensorSpec() : graph_.spec(output);
      specs.push_back(
          Config::object({{"shape", to_config(shape_in(layout_, spec.shape))}, {"dtype", to_config(spec.dtype)}}));
    }
    const Config config = Config::object({{"name", name},
                                          {"operator_set", graph_.file.operator_set},
                                          {"nodes", Config::list(nodes_)},
                                          {"weights", Config::list(described_weights_)},
                                          {"input_shapes", to_config(input_shapes_)},
                                          {"output_specs", Config::list(specs)},
                                          {"needs_whole_batch", needs_whole_batch}});
    const Layer layer =
        layer_from_config(marked_as_builtin(Config::object({{"class_name", "OnnxOperator"}, {"config", config}})));
    Symbols outputs = layer.connect(inputs_);
    for (size_t i = 0; i < weights_.size(); ++i) layer.weight(fmt::format("weight_{}", i)).assign(weights_[i]);
    return outputs;
  }

 private:
  /// In the order of the file, which is that of their addresses.
  std::set<const FileNode*> shape_arithmetic_of(const FileNode& node) const {
    std::set<const FileNode*> found;
    for (std::vector<const FileNode*> unvisited{&node}; !unvisited.empty();) {
      const FileNode* reader = unvisited.back();
      unvisited.pop_back();
      for (const std::string& input : reader->inputs) {
        if (input.empty() || !graph_.is_shape_arithmetic(input)) continue;
        if (found.insert(builder_.producer(input)).second) unvisited.push_back(builder_.producer(input));
      }
    }
    return found;
  }

  Config refer_to_data(const std::string& value) {
    const auto [place, is_new] = input_numbers_.emplace(value, inputs_.size());
    if (is_new) {
      inputs_.push_back(builder_.symbol(value, layout_));
      input_shapes_.push_back(shape_in(layout_, graph_.spec(value).shape));
    }
    return input_reference(place->second);
  }

  /// What is subtracted or divided by is taken for a statistic of the data, and does not train.
  Config refer_to_constant(const FileNode& node, size_t input, bool is_last) {
    constexpr int64_t most_listed_floats = 16;
    const std::string& name = node.inputs[input];
    const Tensor& given = graph_.file.constants.at(name);
    const Tensor value = given.rank() == 0 || layout_ == Layout::as_filed || node.type == "Split"
                             ? given
                             : constant_in(layout_, given, graph_.spec(node.outputs[0]).shape.rank());
    const bool is_statistic =
        node.type == "Sub" || node.type == "Div" || (node.type == "BatchNormalization" && input > 2);
    const bool is_trainable = graph_.file.learned.contains(name) && !is_statistic;
    const bool may_be_weight = is_last && input < find_operator(node.type)->weight_inputs &&
                               is_floating(value.dtype()) && (is_trainable || value.size() > most_listed_floats);
    // A mask's infinities would count as a broken weight.
    if (!may_be_weight || !std::isfinite(ops::sum(0 * value).item())) return describe_tensor(value);
    builder_.note_weight_use(name);
    weights_.push_back(value);
    described_weights_.push_back(Config::object({{"shape", to_config(value.shape())}, {"trainable", is_trainable}}));
    return Config::object({{"weight", weights_.size() - 1}});
  }

  void describe(const FileNode& node, bool is_last) {
    Config::Items operands;
    for (const std::string& input : node.inputs) {
      if (input.empty()) {
        operands.emplace_back();
      } else if (graph_.file.constants.contains(input)) {
        operands.push_back(refer_to_constant(node, operands.size(), is_last));
      } else {
        operands.push_back(results_.contains(input) ? results_[input] : refer_to_data(input));
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i)
      results_[node.outputs[i]] = Config::object({{"node", nodes_.size()}, {"output", i}});
    nodes_.push_back(Config::object({{"op", node.type},
                                     {"attributes", node.attributes},
                                     {"inputs", Config::list(operands)},
                                     {"outputs", node.outputs.size()}}));
  }

  ModelBuilder& builder_;
  const ProbedGraph& graph_;
  Layout layout_;
  Config::Items nodes_;
  std::map<std::string, Config> results_;
  Symbols inputs_;
  std::vector<Shape> input_shapes_;
  std::map<std::string, size_t> input_numbers_;
  Tensors weights_;
  Config::Items described_weights_;
};

int64_t axis_in(Layout layout, int64_t axis, int rank) {
  const int64_t place = axis < 0 ? axis + rank : axis;
  if (layout == Layout::as_filed || place == 0) return place;
  return place == 1 ? rank - 1 : place - 1;
}

Tensor constant_in(Layout layout, const Tensor& constant, int rank) {
  if (layout == Layout::as_filed) return constant;
  return ops::move_axis(ops::reshape(constant, join(Integers(rank - constant.rank(), 1), constant.shape())), 1, -1);
}

ModelBuilder::ModelBuilder(const ProbedGraph& probed) : graph(probed) {
  for (const FileNode& node : graph.file.nodes) {
    for (const std::string& input : node.inputs) readers_[input].push_back(&node);
    for (const std::string& output : node.outputs) producers_[output] = &node;
  }
  for (const std::string& output : graph.file.outputs) readers_[output].push_back(nullptr);
}

Tensor ModelBuilder::constant(const FileNode& node, size_t input) const {
  const auto found = node.has(input) ? graph.file.constants.find(node.inputs[input]) : graph.file.constants.end();
  return found == graph.file.constants.end() ? Tensor() : found->second;
}

const FileNode* ModelBuilder::only_reader(const std::string& value) const {
  const auto found = readers_.find(value);
  return found != readers_.end() && found->second.size() == 1 ? found->second[0] : nullptr;
}

const FileNode* ModelBuilder::producer(const std::string& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? nullptr : found->second;
}

Symbol ModelBuilder::symbol(const std::string& value, Layout layout) {
  std::map<Layout, Symbol>& forms = symbols_.at(value);
  if (forms.contains(layout)) return forms.at(layout);
  Symbol other = forms.begin()->second;
  if (other.rank() < 3) return other;
  const bool is_to_last = layout == Layout::channels_last;
  Integers order(other.rank() - 1);
  std::iota(order.begin(), order.end(), 1);
  std::rotate(order.begin(), is_to_last ? order.begin() + 1 : order.end() - 1, order.end());
  const std::string name = unique_name(value + (is_to_last ? "_channels_last" : "_channels_first"));
  return forms.emplace(layout, Permute({.dims = order, .name = name})(other)).first->second;
}

void ModelBuilder::define(const std::string& value, Layout layout, const Symbol& result) {
  const Layout own = result.rank() < 3 ? Layout::as_filed : layout;
  const Shape expected = shape_in(own, graph.spec(value).shape);
  if (!compatible(result.shape(), expected))
    fail("its layer gives shape {}, where ONNX has {}", result.shape(), expected);
  symbols_[value].emplace(own, result);
}

Layout ModelBuilder::handiest_layout(const FileNode& node) const {
  const int rank = graph.spec(node.outputs[0]).shape.rank();
  bool has_channels_last = false;
  for (const std::string& input : node.inputs) {
    if (input.empty() || graph.file.constants.contains(input)) continue;
    if (!is_data(input) || graph.spec(input).shape.rank() != rank) return Layout::as_filed;
    has_channels_last = has_channels_last || has(input, Layout::channels_last);
  }
  return has_channels_last ? Layout::channels_last : Layout::as_filed;
}

std::string ModelBuilder::unique_name(const std::string& wanted) {
  const std::string stem = plain_name(wanted);
  std::string name = stem;
  while (!name_counts_.emplace(name, 0).second) name = fmt::format("{}_{}", stem, ++name_counts_[stem]);
  return name;
}

/// The graph's outputs keep their names, and PyTorch's "layer1.0.conv1.weight" names a layer better than its node does.
std::string ModelBuilder::name_for(const FileNode& node, const std::string& suffix) {
  constexpr std::string_view weight_ending = ".weight";
  std::string name = node.name.empty() ? snake_case(node.type) : node.name;
  if (node.has(1) && node.inputs[1].ends_with(weight_ending)) {
    name = node.inputs[1].substr(0, node.inputs[1].size() - weight_ending.size());
  } else if (std::ranges::count(graph.file.outputs, node.outputs[0]) > 0) {
    name = node.outputs[0];
  }
  return unique_name(name + suffix);
}

void ModelBuilder::note_weight_use(const std::string& constant) {
  const bool is_matrix = graph.file.learned.contains(constant) && graph.file.constants.at(constant).rank() > 1;
  if (is_matrix && ++weight_uses_[constant] == 2) {
    warn(fmt::format("several layers use the weight '{}', and each trains a copy of its own", constant));
  }
}

Symbol ModelBuilder::call_weighted(const FileNode& node, const std::function<Layer()>& make, const Symbol& x,
                                   const Tensors& weights, const std::string& more_inputs) {
  // Exporters also merge vectors that merely happen to be equal, such as fresh biases.
  const bool is_shareable = weights[0].rank() > 1 && node.type != "PRelu";
  const std::string key =
      Config::list({node.type, node.attributes, to_config(std::vector(node.inputs.begin() + 1, node.inputs.end())),
                    more_inputs, to_config(x.shape().from(1))})
          .dump();
  if (is_shareable && weighted_layers_.contains(key)) return weighted_layers_.at(key)(x);
  const Layer layer = make();
  Symbol y = layer(x);
  layer.set_weights(weights);
  if (is_shareable) {
    weighted_layers_.emplace(key, layer);
    note_weight_use(node.inputs[1]);
  }
  return y;
}

void ModelBuilder::add_operator(const FileNode& node, Layout layout) {
  const Symbols outputs = OperatorWriter(*this, layout).connect(node, name_for(node));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.outputs[i].empty()) define(node.outputs[i], layout, outputs[i]);
  }
}

void ModelBuilder::add_input(const FileInput& input) {
  const Shape shape = graph.spec(input.name).shape;
  const std::optional<int64_t> batch_size = shape[0] == unknown ? std::nullopt : std::optional(shape[0]);
  inputs_.push_back(Input(shape.from(1), {batch_size, input.dtype, unique_name(input.name)}));
  define(input.name, Layout::as_filed, inputs_.back());
  if (graph.mixing.empty()) return;
  const Symbols whole =
      OperatorWriter(*this, Layout::as_filed)
          .connect({"", "Identity", {input.name}, {input.name}}, unique_name(input.name + "_whole"), true);
  symbols_[input.name] = {{Layout::as_filed, whole[0]}};
}

Model ModelBuilder::build() {
  for (const FileInput& input : graph.file.inputs) add_input(input);
  for (const FileNode& node : graph.file.nodes) {
    // A layer may have taken in the node that follows its own.
    if (graph.is_shape_arithmetic(node.outputs.back()) || is_data(node.outputs.back())) continue;
    in_context([&] { return node.place(); },
               [&] {
                 if (add_keras_layers(*this, node)) return;
                 add_operator(
                     node, treats_axes_alike(node, graph.file.operator_set) ? handiest_layout(node) : Layout::as_filed);
               });
  }
  Symbols outputs;
  for (const std::string& output : graph.file.outputs) {
    outputs.push_back(is_data(output) ? symbol(output, Layout::as_filed)
                                      : OperatorWriter(*this, Layout::as_filed)
                                            .connect({"", "Identity", {output}, {output}}, unique_name(output))[0]);
  }
  return {inputs_, outputs, graph.file.name.empty() ? "functional" : plain_name(graph.file.name)};
}

}  // namespace tarn::onnx
