// The nodes of an ONNX graph that Keras has layers for. Each function makes them and gives true, or else gives false
// and leaves the node to an OnnxOperator layer.

#include <tarn/layers.hpp>

#include <cmath>
#include <numeric>

#include "framework/formats/onnx/model_builder.hpp"
#include "framework/models/applications/keras_padding.hpp"
#include "layers/config/arrays.hpp"
#include "layers/config/names.hpp"
#include "layers/keras_ops/operation.hpp"
#include "layers/onnx/windows.hpp"

namespace tarn::onnx {
namespace {

/// A node whose first input is float data.
class NodeTranslator {
 public:
  NodeTranslator(ModelBuilder& builder, const FileNode& node)
      : builder_(builder),
        node_(node),
        call_(builder.graph.base().call_of(node)),
        input_(builder.graph.spec(node.inputs[0]).shape),
        output_(builder.graph.spec(node.outputs[0]).shape) {}

  bool convolution() {
    const Tensor kernel = builder_.constant(node_, 1);
    if (!kernel.defined() || !is_absent_or_constant(2) || !has_spatial_axes()) return false;
    const WindowAttributes window = window_of(kernel.shape());
    if ((window.is_strided() && window.is_dilated()) || has_varying_margins(window)) return false;
    const int64_t groups = call_.integer("group", 1);
    const Bias bias = bias_of(builder_.constant(node_, 2), 1);
    const KerasPadding padded = padded_input(window);
    Config options = window_options(window, padded.padding, bias);
    Tensor arranged = with_taps_first(kernel);
    const bool is_depthwise = groups > 1 && kernel.shape()[1] == 1 && window.rank() < 3 &&
                              std::ranges::count(window.strides, window.strides[0]) == window.rank();
    if (is_depthwise) {
      options.set("depth_multiplier", kernel.shape()[0] / groups);
      arranged = ops::reshape(arranged, join(window.sizes, {groups, -1}));
    } else {
      options.set("filters", kernel.shape()[0]);
      options.set("groups", groups);
    }
    const Symbol y =
        weighted(of_rank(is_depthwise ? "DepthwiseConv{}D" : "Conv{}D"), options, padded.x, arranged, bias);
    builder_.define(bias.result, Layout::channels_last, y);
    return true;
  }

  /// The whole spread of the windows, and then a crop.
  bool transposed_convolution() {
    const Tensor kernel = builder_.constant(node_, 1);
    if (!kernel.defined() || !is_absent_or_constant(2) || !has_spatial_axes() || call_.integer("group", 1) != 1)
      return false;
    const WindowAttributes window = window_of(kernel.shape());
    const bool has_fixed_crops = input_.from(2).is_known() || !node_.attributes.contains("output_shape");
    if (window.is_dilated() || !has_fixed_crops) return false;
    std::vector<Margins> crops = transposed_crops(call_, window, probed_input());
    Integers extra;
    for (Margins& crop : crops) {
      const int64_t stride = window.strides[extra.size()];
      extra.push_back(std::max<int64_t>(-crop.after, 0));
      if (extra.back() >= stride) return false;
      crop.after += extra.back();
    }
    const Bias bias = bias_of(builder_.constant(node_, 2), 1);
    Config options = window_options(window, "valid", bias);
    options.set("filters", kernel.shape()[1]);
    options.set("output_padding", to_config(extra));
    Symbol y = weighted(of_rank("Conv{}DTranspose"), options, channels_last(), with_taps_first(kernel), bias);
    if (crops != std::vector<Margins>(crops.size())) {
      y = made(of_rank("Cropping{}D"), {{"cropping", margins_config(crops)}}, "_crop")(y);
    }
    builder_.define(bias.result, Layout::channels_last, y);
    return true;
  }

  bool product() {
    const Tensor matrix = builder_.constant(node_, 1);
    const Tensor offset = builder_.constant(node_, 2);
    if (!matrix.defined() || matrix.rank() != 2 || input_.rank() < 2 || !is_absent_or_constant(2) ||
        call_.flag("transA"))
      return false;
    if (offset.defined() && !is_along(offset, -1)) return false;
    const Tensor kernel = call_.number("alpha", 1) * (call_.flag("transB") ? ops::transpose(matrix) : matrix);
    const Bias bias = bias_of(offset.defined() ? call_.number("beta", 1) * offset : offset, -1);
    const Config options = Config::object({{"units", kernel.shape()[1]}, {"use_bias", bias.values.defined()}});
    builder_.define(bias.result, Layout::as_filed, weighted("Dense", options, filed(), kernel, bias));
    return true;
  }

  bool batch_normalization() {
    const Tensors weights = constants_from(1, 4);
    if (weights.empty() || input_[1] == unknown) return false;
    if (call_.flag("training_mode"))
      warn(node_.place() + " was exported for training; predictions use its running statistics");
    const Config options = Config::object({{"epsilon", epsilon()}, {"momentum", call_.number("momentum", 0.9)}});
    return give(Layout::channels_last, with_weights("BatchNormalization", options, channels_last(), weights));
  }

  bool instance_normalization() {
    const Tensors weights = constants_from(1, 2);
    if (weights.empty() || input_[1] == unknown) return false;
    const Config options = Config::object({{"groups", -1}, {"epsilon", epsilon()}});
    return give(Layout::channels_last, with_weights("GroupNormalization", options, channels_last(), weights));
  }

  bool layer_normalization() {
    const Tensors weights = constants_from(1, node_.has(2) ? 2 : 1);
    const auto fits = [&](const Tensor& weight) { return weight.shape() == Shape{input_[-1]}; };
    const bool is_along_last_axis =
        input_.rank() > 1 && input_.resolve_axis(call_.integer("axis", -1)) == input_.rank() - 1;
    if (weights.empty() || !is_along_last_axis || !std::ranges::all_of(weights, fits)) return false;
    const Config options = Config::object({{"epsilon", epsilon()}, {"center", node_.has(2)}});
    return give(Layout::as_filed, with_weights("LayerNormalization", options, filed(), weights));
  }

  bool parametric_relu() {
    const Tensor slopes = builder_.constant(node_, 1);
    if (!slopes.defined() || input_.rank() < 2 || !is_along(slopes, 1) || call_.version < 7) return false;
    Integers shared(input_.rank() - 2);
    std::iota(shared.begin(), shared.end(), 1);
    const Config options = Config::object({{"shared_axes", shared.empty() ? Config() : to_config(shared)}});
    const Tensor alpha = ops::reshape(slopes, join(Integers(shared.size(), 1), {-1}));
    return give(Layout::channels_last, with_weights("PReLU", options, channels_last(), {alpha}));
  }

  bool pooling() {
    if (!has_spatial_axes()) return false;
    const bool is_max = node_.type == "MaxPool";
    const WindowAttributes window = window_of({});
    if (has_varying_margins(window) || (window.is_dilated() && !is_max)) return false;
    const bool rounds_up = call_.flag("ceil_mode") && window.auto_pad == WindowAttributes::AutoPad::not_set;
    const bool counts_padding = call_.flag("count_include_pad") && window.is_padded();
    const FileNode* source = builder_.producer(node_.inputs[0]);
    const bool may_pad_with_zeros =
        !rounds_up && (counts_padding || (is_max && source != nullptr && source->type == "Relu"));
    KerasPadding padded{channels_last(), window.margins};
    if (!window.is_padded()) {
      padded.padding = "valid";
    } else if (!counts_padding && !rounds_up && is_keras_same(window)) {
      padded.padding = "same";
    } else if (may_pad_with_zeros) {
      padded = {zero_padded(padded.x, window.margins, builder_.name_for(node_, "_pad")), "valid"};
    }
    Config::Members options{{"pool_size", to_config(window.sizes)},
                            {"strides", to_config(window.strides)},
                            {"padding", to_config(padded.padding)}};
    if (rounds_up) options.emplace_back("ceil_mode", true);
    if (window.is_dilated()) options.emplace_back("dilation_rate", to_config(window.dilations));
    if (counts_padding && !may_pad_with_zeros) options.emplace_back("count_include_pad", true);
    if (node_.type == "LpPool") options.emplace_back("norm_type", call_.number("p", 2));
    const char* other = node_.type == "LpPool" ? "LPPooling{}D" : "AveragePooling{}D";
    return give(Layout::channels_last, made(of_rank(is_max ? "MaxPooling{}D" : other), options)(padded.x));
  }

  bool global_pooling() {
    if (!has_spatial_axes()) return false;
    const char* pattern = node_.type == "GlobalMaxPool" ? "GlobalMaxPooling{}D" : "GlobalAveragePooling{}D";
    return give(Layout::channels_last, made(of_rank(pattern), {{"keepdims", true}})(channels_last()));
  }

  /// A mean over the spatial axes, of an image in either layout.
  bool spatial_mean() {
    if (!has_spatial_axes() || !is_absent_or_constant(1)) return false;
    const std::optional<Integers> axes = call_.integers("axes", 1);
    if (!axes || std::ssize(*axes) != input_.rank() - 2) return false;
    const std::vector<bool> is_reduced = Axes(*axes).mask(input_);
    if (is_reduced[0] || (is_reduced[1] && is_reduced.back())) return false;
    const Layout layout = is_reduced[1] ? Layout::as_filed : Layout::channels_last;
    const Layer pool = made(of_rank("GlobalAveragePooling{}D"), {{"keepdims", call_.flag("keepdims", true)}});
    return give(layout, pool(builder_.symbol(node_.inputs[0], layout)));
  }

  bool activation() {
    static const std::map<std::string, const char*> names{{"Sigmoid", "sigmoid"},
                                                          {"Tanh", "tanh"},
                                                          {"Softplus", "softplus"},
                                                          {"Softsign", "softsign"},
                                                          {"HardSwish", "hard_swish"},
                                                          {"Mish", "mish"},
                                                          {"Gelu", "gelu"},
                                                          {"Selu", "selu"},
                                                          {"Swish", "silu"}};
    const std::string& type = node_.type;
    if (type == "Relu") return elementwise(made("ReLU", {}));
    if (type == "Elu") return elementwise(made("ELU", {{"alpha", call_.number("alpha", 1)}}));
    if (type == "LeakyRelu") {
      const double slope = call_.number("alpha", 0.01);
      return slope >= 0 && elementwise(made("LeakyReLU", {{"negative_slope", slope}}));
    }
    if (type == "HardSigmoid") {
      const bool is_kerass =
          static_cast<float>(call_.number("alpha", 0.2)) == 1.0F / 6 && call_.number("beta", 0.5) == 0.5;
      return is_kerass && elementwise(made("Activation", {{"activation", "hard_sigmoid"}}));
    }
    const bool is_plain = node_.attributes.members().empty() || node_.attributes["approximate"] == "none";
    return is_plain && elementwise(made("Activation", {{"activation", names.at(type)}}));
  }

  bool clip() {
    if (!is_absent_or_constant(1) || !is_absent_or_constant(2)) return false;
    const auto bound = [&](const char* key, size_t input, double none) {
      return node_.has(input) ? call_.numbers(input).at(0) : call_.number(key, none);
    };
    const double high = bound("max", 2, INFINITY);
    if (bound("min", 1, -INFINITY) != 0 || !(high > 0)) return false;
    return elementwise(made("ReLU", {{"max_value", std::isinf(high) ? Config() : Config(high)}}));
  }

  bool dropout() {
    if (!is_absent_or_constant(1) || !is_absent_or_constant(2)) return false;
    return elementwise(made("Dropout", {{"rate", node_.has(1) ? call_.numbers(1).at(0) : call_.number("ratio", 0.5)}}));
  }

  bool softmax() {
    const bool is_flattened = call_.version < 13;
    const int axis = input_.resolve_axis(call_.integer("axis", is_flattened ? 1 : -1));
    if (axis == 0 || (is_flattened && input_.from(axis + 1).size() != 1)) return false;
    const Layout layout = builder_.handiest_layout(node_);
    const int64_t place = axis_in(layout, axis, input_.rank());
    if (node_.type == "LogSoftmax") {
      return place == input_.rank() - 1 && elementwise(made("Activation", {{"activation", "log_softmax"}}));
    }
    return elementwise(made("Softmax", {{"axis", place == input_.rank() - 1 ? -1 : place}}));
  }

  bool identity() {
    if (output_type() != DType::float32) return false;
    for (const Layout layout : {Layout::as_filed, Layout::channels_last}) {
      if (builder_.has(node_.inputs[0], layout)) give(layout, builder_.symbol(node_.inputs[0], layout));
    }
    return true;
  }

  bool merge() {
    static const std::map<std::string, const char*> classes{
        {"Add", "Add"},     {"Sum", "Add"},     {"Sub", "Subtract"}, {"Mul", "Multiply"},
        {"Max", "Maximum"}, {"Min", "Minimum"}, {"Mean", "Average"}, {"Concat", "Concatenate"}};
    const auto is_alike = [&](const std::string& input) {
      return builder_.is_data(input) && builder_.graph.spec(input).shape.rank() == output_.rank() &&
             builder_.graph.have_same_first_axis(input, node_.outputs[0]);
    };
    if (node_.inputs.size() < 2 || output_.rank() < 2 || !std::ranges::all_of(node_.inputs, is_alike)) return false;
    const Layout layout = builder_.handiest_layout(node_);
    Config::Members options;
    if (node_.type == "Concat") {
      const int64_t axis = call_.integer("axis", 1);
      for (const std::string& input : node_.inputs) {
        if (builder_.graph.spec(input).shape.with(axis, 0) != output_.with(axis, 0)) return false;
      }
      options.emplace_back("axis", axis_in(layout, axis, output_.rank()));
    }
    Symbols inputs;
    for (const std::string& input : node_.inputs) inputs.push_back(builder_.symbol(input, layout));
    return give(layout, made(classes.at(node_.type), options).connect(inputs)[0]);
  }

  bool split() {
    if (builder_.handiest_layout(node_) != Layout::channels_last) return false;
    FileNode moved = node_;
    moved.attributes.set("axis", axis_in(Layout::channels_last, call_.integer("axis", 0), input_.rank()));
    builder_.add_operator(moved, Layout::channels_last);
    return true;
  }

  bool reshape() {
    const Shape sample = output_.rank() > 1 ? output_.from(1) : Shape();
    const bool keeps_batch = builder_.graph.have_same_first_axis(node_.inputs[0], node_.outputs[0]);
    if (!keeps_batch || input_.rank() < 2 || sample.rank() == 0 || std::ranges::count(sample, unknown) > 1)
      return false;
    // One pixel, or one channel, is the same in both layouts.
    const bool is_either = input_[1] == 1 || input_.from(2).size() == 1;
    const Symbol x = is_either ? builder_.symbol(node_.inputs[0], builder_.has(node_.inputs[0], Layout::channels_last)
                                                                      ? Layout::channels_last
                                                                      : Layout::as_filed)
                               : filed();
    if (sample.rank() == 1) return give(Layout::as_filed, made("Flatten", {})(x));
    return give(Layout::as_filed, made("Reshape", {{"target_shape", to_config(sample.sizes())}})(x));
  }

  /// It needs no layer if it only turns one layout into the other.
  bool transpose() {
    const Integers order = call_.attribute("perm", Integers());
    const int rank = input_.rank();
    if (rank < 3 || order.empty() || order[0] != 0) return false;
    const Layout source = builder_.handiest_layout(node_);
    const Symbol x = builder_.symbol(node_.inputs[0], source);
    Integers sources;
    for (int axis = 1; axis < rank; ++axis) sources.push_back(axis_in(source, order[axis], rank));
    if (std::ranges::is_sorted(sources)) return give(Layout::as_filed, x);
    if (sources[0] == rank - 1 && std::is_sorted(sources.begin() + 1, sources.end()))
      return give(Layout::channels_last, x);
    return give(Layout::as_filed, made("Permute", {{"dims", to_config(sources)}})(x));
  }

  bool zero_padding() {
    if (!has_spatial_axes() || !is_absent_or_constant(1) || !is_absent_or_constant(2) || node_.has(3)) return false;
    const bool is_zero = node_.has(2) ? call_.numbers(2) == std::vector<double>{0} : call_.number("value", 0) == 0;
    const Integers pads = call_.integers("pads", 1).value();
    if (!is_zero || call_.text("mode", "constant") != "constant" ||
        std::ssize(pads) != 2 * std::ssize(input_.sizes()) || std::ranges::min(pads) < 0) {
      return false;
    }
    std::vector<Margins> margins;
    for (int axis = 0; axis < input_.rank(); ++axis) margins.push_back({pads[axis], pads[input_.rank() + axis]});
    const Layout layout = margins[1] == Margins() ? Layout::channels_last : Layout::as_filed;
    if (layout == Layout::channels_last) std::rotate(margins.begin() + 1, margins.begin() + 2, margins.end());
    if (margins.front() != Margins() || margins.back() != Margins()) return false;
    const Symbol x = builder_.symbol(node_.inputs[0], layout);
    return give(layout, zero_padded(x, {margins.begin() + 1, margins.end() - 1}, builder_.name_for(node_)));
  }

  /// Whole factors of nearest neighbours, and linear interpolation between half pixels.
  bool resize() {
    const Shape given = probed_input();
    const Shape wanted = builder_.graph.base().shape(node_.outputs[0]);
    const bool is_early = call_.version < 11;
    const Tensor scales = builder_.constant(node_, is_early ? 1 : 2);
    const bool has_scales = scales.defined() && scales.size() == 4;
    if (input_.rank() != 4 || given.slice(0, 2) != wanted.slice(0, 2) || call_.flag("antialias")) return false;
    const bool has_fixed_sizes = input_.from(2).is_known() && output_.from(2).is_known();
    const Integers factors{wanted[2] / given[2], wanted[3] / given[3]};
    const bool are_whole =
        has_scales
            ? scales.to_vector<double>() ==
                  std::vector<double>{1, 1, static_cast<double>(factors[0]), static_cast<double>(factors[1])}
            : has_fixed_sizes && node_.has(3) && wanted.from(2) == Shape{factors[0] * given[2], factors[1] * given[3]};
    const std::string mode = call_.text("mode", "nearest");
    const std::string mapping = call_.text("coordinate_transformation_mode", is_early ? "asymmetric" : "half_pixel");
    const bool rounds_down = call_.text("nearest_mode", is_early ? "floor" : "round_prefer_floor") == "floor";
    const bool is_half_pixel =
        mapping == "half_pixel" || (mapping == "pytorch_half_pixel" && std::min(wanted[2], wanted[3]) > 1);
    const bool is_linear = mode == "linear" && is_half_pixel;
    const bool is_nearest = mode == "nearest" && mapping == "asymmetric" && rounds_down;
    if (node_.attributes.contains("keep_aspect_ratio_policy") &&
        node_.attributes["keep_aspect_ratio_policy"] != "stretch")
      return false;
    if (are_whole && (is_linear || is_nearest)) {
      const Layer layer =
          made("UpSampling2D", {{"size", to_config(factors)}, {"interpolation", is_linear ? "bilinear" : "nearest"}});
      return give(Layout::channels_last, layer(channels_last()));
    }
    if (!is_linear || !node_.has(3) || !output_.from(2).is_known()) return false;
    return give(Layout::channels_last,
                made("Resizing", {{"height", wanted[2]}, {"width", wanted[3]}})(channels_last()));
  }

 private:
  /// A layer's bias, and the value that the layer gives.
  struct Bias {
    Tensor values;
    std::string result;
    std::string source{};
  };

  bool has_spatial_axes() const { return input_.rank() >= 3 && input_.rank() <= 5 && input_[1] != unknown; }
  bool is_absent_or_constant(size_t input) const {
    return !node_.has(input) || builder_.constant(node_, input).defined();
  }
  Shape probed_input() const { return builder_.graph.base().shape(node_.inputs[0]); }
  DType output_type() const { return builder_.graph.spec(node_.outputs[0]).dtype; }
  WindowAttributes window_of(const Shape& kernel) { return {call_, probed_input(), kernel}; }
  Symbol filed() { return builder_.symbol(node_.inputs[0], Layout::as_filed); }
  Symbol channels_last() { return builder_.symbol(node_.inputs[0], Layout::channels_last); }
  double epsilon() { return call_.number("epsilon", 1e-5); }
  std::string of_rank(const char* pattern) const { return fmt::format(fmt::runtime(pattern), input_.rank() - 2); }

  /// None unless all of them are constants.
  Tensors constants_from(size_t first, size_t count) const {
    Tensors all;
    for (size_t input = first; input < first + count; ++input) all.push_back(builder_.constant(node_, input));
    return std::ranges::all_of(all, &Tensor::defined) ? all : Tensors();
  }

  /// Whether a constant has one element for each position along an axis of the output.
  bool is_along(const Tensor& values, int axis) const {
    if (values.rank() > output_.rank()) return false;
    const Shape aligned = join(Integers(output_.rank() - values.rank(), 1), values.shape());
    return values.size() == output_[axis] && aligned[axis] == output_[axis];
  }

  /// Without a bias of its own, a layer takes in an Add of one that follows it.
  Bias bias_of(const Tensor& own, int axis) const {
    if (own.defined()) return {ops::reshape(own, {-1}), node_.outputs[0]};
    const FileNode* next = builder_.only_reader(node_.outputs[0]);
    const bool is_add =
        next != nullptr && next->type == "Add" && next->inputs.size() == 2 && !next->attributes.contains("axis");
    for (size_t input = 0; is_add && input < 2; ++input) {
      const Tensor values = builder_.constant(*next, input);
      if (values.defined() && is_along(values, axis))
        return {ops::reshape(values, {-1}), next->outputs[0], next->inputs[input]};
    }
    return {{}, node_.outputs[0]};
  }

  /// Whether the margins are those of Keras's "same" at every size that the input may have.
  bool is_keras_same(const WindowAttributes& window) const {
    if (window.auto_pad == WindowAttributes::AutoPad::same_upper) return true;
    for (int axis = 0; axis < window.rank(); ++axis) {
      const int64_t total = window.extent(axis) - 1;
      if (window.strides[axis] != 1 || window.margins[axis] != Margins{total / 2, total - total / 2}) return false;
    }
    return true;
  }

  bool has_varying_margins(const WindowAttributes& window) const {
    return window.is_same() && window.is_strided() && !input_.from(2).is_known();
  }

  KerasPadding padded_input(const WindowAttributes& window) {
    if (!window.is_padded()) return {channels_last(), "valid"};
    if (is_keras_same(window)) return {channels_last(), "same"};
    return {zero_padded(channels_last(), window.margins, builder_.name_for(node_, "_pad")), "valid"};
  }

  static Config window_options(const WindowAttributes& window, const Padding& padding, const Bias& bias) {
    return Config::object({{"kernel_size", to_config(window.sizes)},
                           {"strides", to_config(window.strides)},
                           {"dilation_rate", to_config(window.dilations)},
                           {"padding", to_config(padding)},
                           {"use_bias", bias.values.defined()}});
  }

  Layer made(const std::string& class_name, Config::Members options, const std::string& suffix = {}) {
    options.emplace_back("name", builder_.name_for(node_, suffix));
    return layer_from_config(
        Config::object({{"class_name", class_name}, {"config", Config::object(std::move(options))}}));
  }

  Symbol with_weights(const std::string& class_name, const Config& options, const Symbol& x, const Tensors& weights,
                      const std::string& more_inputs = {}) {
    return builder_.call_weighted(
        node_, [&] { return made(class_name, options.members()); }, x, weights, more_inputs);
  }

  Symbol weighted(const std::string& class_name, const Config& options, const Symbol& x, const Tensor& kernel,
                  const Bias& bias) {
    return with_weights(class_name, options, x, bias.values.defined() ? Tensors{kernel, bias.values} : Tensors{kernel},
                        bias.source);
  }

  bool give(Layout layout, const Symbol& result) {
    builder_.define(node_.outputs[0], layout, result);
    return true;
  }

  bool elementwise(const Layer& layer) {
    const Layout layout = builder_.handiest_layout(node_);
    return give(layout, layer(builder_.symbol(node_.inputs[0], layout)));
  }

  ModelBuilder& builder_;
  const FileNode& node_;
  NodeCall call_;
  Shape input_;
  Shape output_;
};

/// Arithmetic on data and a few fixed numbers, as one of Keras's operator nodes.
bool add_keras_operator(ModelBuilder& builder, const FileNode& node) {
  constexpr int64_t most_numbers = 16;
  static const std::map<std::string, const char*> classes{
      {"Add", "Add"},      {"Sub", "Subtract"}, {"Mul", "Multiply"}, {"Div", "TrueDivide"}, {"Neg", "Negative"},
      {"Abs", "Absolute"}, {"Sqrt", "Sqrt"},    {"Exp", "Exp"},      {"Log", "Log"},        {"Erf", "Erf"}};
  const TensorSpec output = builder.graph.spec(node.outputs[0]);
  if (!classes.contains(node.type) || !is_floating(output.dtype) || !node.attributes.members().empty()) return false;
  const Layout layout = builder.handiest_layout(node);
  Symbols inputs;
  Config::Items arguments;
  for (const std::string& input : node.inputs) {
    const Tensor constant = builder.constant(node, arguments.size());
    if (builder.is_data(input)) {
      arguments.push_back(input_reference(inputs.size()));
      inputs.push_back(builder.symbol(input, layout));
      continue;
    }
    const bool is_trained = builder.graph.file.learned.contains(input) && (node.type == "Add" || node.type == "Mul");
    if (!constant.defined() || is_trained || constant.size() > most_numbers || constant.size() == 0) return false;
    const Tensor placed = constant.rank() == 0 ? constant : constant_in(layout, constant, output.shape.rank());
    arguments.push_back(nested_lists(placed.to_vector<double>(), placed.shape()));
  }
  const Layer operation = make_operation(classes.at(node.type), Config::object({{"name", builder.name_for(node)}}));
  builder.define(node.outputs[0], layout,
                 operation.connect(inputs, Config::object({{"args", Config::list(arguments)}}))[0]);
  return true;
}

using Translation = bool (NodeTranslator::*)();

std::map<std::string, Translation> all_translations() {
  std::map<std::string, Translation> table;
  const auto add = [&](Translation translation, std::initializer_list<const char*> types) {
    for (const char* type : types) table[type] = translation;
  };
  add(&NodeTranslator::convolution, {"Conv"});
  add(&NodeTranslator::transposed_convolution, {"ConvTranspose"});
  add(&NodeTranslator::product, {"Gemm", "MatMul"});
  add(&NodeTranslator::batch_normalization, {"BatchNormalization"});
  add(&NodeTranslator::instance_normalization, {"InstanceNormalization"});
  add(&NodeTranslator::layer_normalization, {"LayerNormalization"});
  add(&NodeTranslator::parametric_relu, {"PRelu"});
  add(&NodeTranslator::pooling, {"MaxPool", "AveragePool", "LpPool"});
  add(&NodeTranslator::global_pooling, {"GlobalAveragePool", "GlobalMaxPool"});
  add(&NodeTranslator::spatial_mean, {"ReduceMean"});
  add(&NodeTranslator::activation, {"Relu", "Elu", "LeakyRelu", "HardSigmoid", "Sigmoid", "Tanh", "Softplus",
                                    "Softsign", "HardSwish", "Mish", "Gelu", "Selu", "Swish"});
  add(&NodeTranslator::clip, {"Clip"});
  add(&NodeTranslator::dropout, {"Dropout"});
  add(&NodeTranslator::softmax, {"Softmax", "LogSoftmax"});
  add(&NodeTranslator::identity, {"Identity", "Cast"});
  add(&NodeTranslator::merge, {"Add", "Sum", "Sub", "Mul", "Max", "Min", "Mean", "Concat"});
  add(&NodeTranslator::split, {"Split"});
  add(&NodeTranslator::reshape, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"});
  add(&NodeTranslator::transpose, {"Transpose"});
  add(&NodeTranslator::zero_padding, {"Pad"});
  add(&NodeTranslator::resize, {"Resize", "Upsample"});
  return table;
}

}  // namespace

bool add_keras_layers(ModelBuilder& builder, const FileNode& node) {
  static const std::map<std::string, Translation> translations = all_translations();
  if (!node.has(0) || node.outputs[0].empty() || (node.outputs.size() > 1 && node.type != "Split")) return false;
  const auto found = translations.find(node.type);
  const TensorSpec input = builder.graph.spec(node.inputs[0]);
  const bool takes_floats = builder.is_data(node.inputs[0]) && is_floating(input.dtype) && input.shape.rank() > 0;
  if (takes_floats && found != translations.end() && (NodeTranslator(builder, node).*found->second)()) return true;
  return add_keras_operator(builder, node);
}

}  // namespace tarn::onnx
