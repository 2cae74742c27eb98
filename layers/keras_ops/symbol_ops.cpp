// From a call of an op on Symbols to the operator node that Keras would have made for it.

#include <tarn/symbol_ops.hpp>

#include <algorithm>
#include <numeric>

#include "backends/support/arithmetic.hpp"
#include "layers/keras_ops/item_key.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

/// A node under construction. `options` go to the operator's constructor in Keras, and the arguments to its call.
class NodeBuilder {
 public:
  explicit NodeBuilder(const char* class_name, Config::Members options = {})
      : operation_(in_context(class_name, [&] { return make_operation(class_name, Config::object(options)); })) {}

  NodeBuilder& argument(const SymbolOperand& operand) {
    return constant(operand.symbol ? refer_to(*operand.symbol) : operand.number);
  }

  /// One argument that is a list of tensors.
  NodeBuilder& list(const Symbols& symbols) {
    Config::Items references;
    for (const Symbol& symbol : symbols) references.push_back(refer_to(symbol));
    return constant(Config::list(references));
  }

  NodeBuilder& constant(const Config& value) {
    positional_.push_back(value);
    return *this;
  }

  NodeBuilder& keyword(std::string_view key, const Config& value) {
    keywords_.set(key, value);
    return *this;
  }

  const Layer& operation() const { return operation_; }

  Symbols outputs() const {
    Config arguments = keywords_;
    arguments.set("args", Config::list(positional_));
    return operation_.connect(inputs_, arguments);
  }

  Symbol output() const { return outputs().front(); }

 private:
  Config refer_to(const Symbol& symbol) {
    inputs_.push_back(symbol);
    return input_reference(inputs_.size() - 1);
  }

  Layer operation_;
  Symbols inputs_;
  Config::Items positional_;
  Config keywords_;
};

Symbol unary_node(const char* class_name, const Symbol& x, Config::Members options = {}) {
  return NodeBuilder(class_name, std::move(options)).argument(x).output();
}

Symbol reduction_node(const char* class_name, const Symbol& x, const Axes& axes, bool keepdims) {
  const std::vector<bool> is_reduced = in_context(class_name, [&] { return axes.mask(x.shape()); });
  Config::Items listed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_reduced[axis]) listed.emplace_back(axis);
  }
  return unary_node(class_name, x, {{"axis", Config::list(listed)}, {"keepdims", keepdims}});
}

/// Keras's Matmul has no flags, so a transposition is a node of its own. A vector stays as it is.
Symbol transposed_matrices(const Symbol& x) {
  if (x.rank() < 2) return x;
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[x.rank() - 2], axes[x.rank() - 1]);
  return ops::transpose(x, axes);
}

void refuse_option_if(bool is_set, std::string_view op, std::string_view option) {
  if (is_set) fail("{} on a Symbol cannot take {}, which Keras's operator lacks; use a layer instead", op, option);
}

Config named_padding(std::string_view op, const Padding& padding) {
  Config config = to_config(padding);
  refuse_option_if(config != "valid" && config != "same", op, "a padding other than 'valid' and 'same'");
  return config;
}

/// The options that Keras's MaxPool and AveragePool have.
template <class Options>
Config::Members pool_node_options(std::string_view op, const Symbol& x, const Options& options) {
  refuse_option_if(options.ceil_mode, op, "ceil_mode");
  const int rank = x.rank() - 2;
  refuse_option_if(options.spatial_rank != 0 && options.spatial_rank != rank, op, "several batch axes");
  if (rank < 1) fail("{}: the input has shape {}; expected the batch, spatial axes and channels", op, x.shape());
  const Sizes& strides = options.strides.empty() ? options.pool_size : options.strides;
  // A saved tuple comes back as a list, which Keras's pooling on JAX cannot take.
  const auto one_size = [&](const Sizes& given, std::string_view key) {
    const std::vector<int64_t> sizes = given.positive(rank, key);
    refuse_option_if(std::ranges::count(sizes, sizes[0]) != rank, op,
                     fmt::format("a {} that differs between axes", key));
    return sizes[0];
  };
  Config::Members members{{"pool_size", one_size(options.pool_size, "pool_size")},
                          {"strides", one_size(strides, "strides")},
                          {"padding", named_padding(op, options.padding)},
                          {"data_format", to_config(options.data_format)}};
  if (!options.name.empty()) members.emplace_back("name", options.name);
  return members;
}

}  // namespace

Symbol detail::apply_operator(const char* class_name, const SymbolOperand& a, const SymbolOperand& b) {
  return NodeBuilder(class_name).argument(a).argument(b).output();
}

Symbol detail::apply_operator(const char* class_name, const Symbol& x) { return unary_node(class_name, x); }

const Symbol Symbol::operator[](const TensorIndex& index) const { return ops::get_item(*this, {index}); }
const Symbol Symbol::operator[](std::initializer_list<TensorIndex> indices) const {
  return ops::get_item(*this, indices);
}

Symbol stop_gradient(const Symbol& x) { return unary_node("StopGradient", x); }

namespace ops {

Symbol add(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Add", a, b); }
Symbol subtract(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Subtract", a, b); }
Symbol multiply(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Multiply", a, b); }
Symbol divide(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("TrueDivide", a, b); }
Symbol power(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Power", a, b); }
Symbol floor_divide(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("FloorDivide", a, b);
}
Symbol mod(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Mod", a, b); }
Symbol maximum(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Maximum", a, b); }
Symbol minimum(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Minimum", a, b); }
Symbol equal(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Equal", a, b); }
Symbol not_equal(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("NotEqual", a, b); }
Symbol less(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Less", a, b); }
Symbol less_equal(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("LessEqual", a, b); }
Symbol greater(const SymbolOperand& a, const SymbolOperand& b) { return detail::apply_operator("Greater", a, b); }
Symbol greater_equal(const SymbolOperand& a, const SymbolOperand& b) {
  return detail::apply_operator("GreaterEqual", a, b);
}
Symbol logical_and(const Symbol& a, const Symbol& b) { return a && b; }
Symbol logical_or(const Symbol& a, const Symbol& b) { return a || b; }

Symbol where(const Symbol& condition, const SymbolOperand& if_true, const SymbolOperand& if_false) {
  const Symbol mask = condition.dtype() == DType::boolean ? condition : cast(condition, DType::boolean);
  return NodeBuilder("Where").argument(mask).argument(if_true).argument(if_false).output();
}

Symbol clip(const Symbol& x, const SymbolOperand& low, const SymbolOperand& high) {
  // The Clip node has constant bounds, and computes in floats.
  if (low.symbol || high.symbol || !is_floating(x.dtype())) return minimum(maximum(x, low), high);
  return unary_node("Clip", x, {{"x_min", low.number}, {"x_max", high.number}});
}

Symbol logical_not(const Symbol& x) { return unary_node("LogicalNot", x); }
Symbol negative(const Symbol& x) { return unary_node("Negative", x); }
Symbol abs(const Symbol& x) { return unary_node("Absolute", x); }
Symbol sign(const Symbol& x) { return unary_node("Sign", x); }
Symbol floor(const Symbol& x) { return unary_node("Floor", x); }
Symbol ceil(const Symbol& x) { return unary_node("Ceil", x); }
Symbol round(const Symbol& x) { return unary_node("Round", x); }
Symbol relu(const Symbol& x) { return unary_node("Relu", x); }
Symbol square(const Symbol& x) { return unary_node("Square", x); }
Symbol sqrt(const Symbol& x) { return unary_node("Sqrt", x); }
Symbol rsqrt(const Symbol& x) { return unary_node("Rsqrt", x); }
Symbol exp(const Symbol& x) { return unary_node("Exp", x); }
Symbol expm1(const Symbol& x) { return unary_node("Expm1", x); }
Symbol log(const Symbol& x) { return unary_node("Log", x); }
Symbol log1p(const Symbol& x) { return unary_node("Log1p", x); }
Symbol tanh(const Symbol& x) { return unary_node("Tanh", x); }
Symbol sigmoid(const Symbol& x) { return unary_node("Sigmoid", x); }
Symbol softplus(const Symbol& x) { return unary_node("Softplus", x); }
Symbol erf(const Symbol& x) { return unary_node("Erf", x); }
Symbol sin(const Symbol& x) { return unary_node("Sin", x); }
Symbol cos(const Symbol& x) { return unary_node("Cos", x); }
Symbol zeros_like(const Symbol& x) { return unary_node("ZerosLike", x); }
Symbol ones_like(const Symbol& x) { return unary_node("OnesLike", x); }

Symbol cast(const Symbol& x, DType dtype) {
  NodeBuilder node("Cast", {{"dtype", to_config(dtype)}});
  if (is_floating(dtype)) node.operation().to(dtype);
  return node.argument(x).output();
}

Symbol sum(const Symbol& x, const Axes& axes, bool keepdims) { return reduction_node("Sum", x, axes, keepdims); }
Symbol prod(const Symbol& x, const Axes& axes, bool keepdims) { return reduction_node("Prod", x, axes, keepdims); }
Symbol mean(const Symbol& x, const Axes& axes, bool keepdims) { return reduction_node("Mean", x, axes, keepdims); }
Symbol var(const Symbol& x, const Axes& axes, bool keepdims) { return reduction_node("Var", x, axes, keepdims); }
Symbol max(const Symbol& x, const Axes& axes, bool keepdims) { return reduction_node("Max", x, axes, keepdims); }
Symbol min(const Symbol& x, const Axes& axes, bool keepdims) { return reduction_node("Min", x, axes, keepdims); }

Symbol argmax(const Symbol& x, int64_t axis) { return unary_node("Argmax", x, {{"axis", axis}}); }
Symbol argmin(const Symbol& x, int64_t axis) { return unary_node("Argmin", x, {{"axis", axis}}); }
Symbol cumsum(const Symbol& x, std::optional<int64_t> axis) {
  return unary_node("Cumsum", x, {{"axis", to_config(axis)}});
}
Symbol softmax(const Symbol& logits, int64_t axis) { return unary_node("Softmax", logits, {{"axis", axis}}); }
Symbol log_softmax(const Symbol& logits, int64_t axis) { return unary_node("LogSoftmax", logits, {{"axis", axis}}); }

Symbol reshape(const Symbol& x, const Shape& shape) {
  if (std::count(shape.begin(), shape.end(), unknown) > 1) fail("reshape: only one size may be -1, got {}", shape);
  return unary_node("Reshape", x, {{"newshape", to_config(shape.sizes())}});
}

Symbol expand_dims(const Symbol& x, int64_t axis) { return unary_node("ExpandDims", x, {{"axis", axis}}); }
Symbol squeeze(const Symbol& x, int64_t axis) { return unary_node("Squeeze", x, {{"axis", axis}}); }

Symbol transpose(const Symbol& x, const std::vector<int64_t>& axes) {
  return unary_node("Transpose", x, {{"axes", axes.empty() ? Config() : to_config(axes)}});
}

Symbol move_axis(const Symbol& x, int64_t from, int64_t to) {
  // Keras works out the wrong shape from a negative axis.
  const auto resolved = [&](int64_t axis) {
    return in_context("move_axis", [&] { return x.shape().resolve_axis(axis); });
  };
  return unary_node("Moveaxis", x, {{"source", resolved(from)}, {"destination", resolved(to)}});
}

Symbol broadcast_to(const Symbol& x, const Shape& shape) {
  return unary_node("BroadcastTo", x, {{"shape", to_config(shape.sizes())}});
}

Symbol repeat(const Symbol& x, const Sizes& repeats, std::optional<int64_t> axis) {
  const std::vector<int64_t>& counts = repeats.values();
  if (counts.size() == 1) return unary_node("Repeat", x, {{"repeats", counts[0]}, {"axis", to_config(axis)}});
  // Keras's Repeat on JAX cannot take a saved list of counts, so the node is a gather.
  const int64_t size = in_context("repeat", [&] { return axis ? x.shape()[*axis] : x.shape().size(); });
  if (size == unknown) fail("repeat: a list of counts needs an axis of known size, got shape {}", x.shape());
  const std::vector<int64_t> indices = repeat(arange(size), repeats, 0).to_vector<int64_t>();
  return NodeBuilder("Take", {{"axis", to_config(axis)}}).argument(x).constant(to_config(indices)).output();
}

Symbol tile(const Symbol& x, const Sizes& repeats) {
  // One count for each axis means the same on all of Keras's backends.
  std::vector<int64_t> counts = repeats.values();
  counts.insert(counts.begin(), std::max<int64_t>(x.rank() - std::ssize(counts), 0), 1);
  return unary_node("Tile", x, {{"repeats", to_config(counts)}});
}

Symbol get_item(const Symbol& x, const std::vector<TensorIndex>& indices) {
  return NodeBuilder("GetItem").argument(x).constant(write_item_key(indices)).output();
}

Symbol slice(const Symbol& x, const std::vector<Slice>& slices) { return get_item(x, {slices.begin(), slices.end()}); }

Symbol slice_axis(const Symbol& x, int64_t axis, const Slice& range) {
  std::vector<Slice> slices(in_context("slice", [&] { return x.shape().resolve_axis(axis); }));
  slices.push_back(range);
  return slice(x, slices);
}

Symbol flip(const Symbol& x, int64_t axis) { return unary_node("Flip", x, {{"axis", axis}}); }

Symbol pad(const Symbol& x, const std::vector<Margins>& margins, double value) {
  if (std::ssize(margins) != x.rank()) fail("pad: {} pairs of margins for shape {}", margins.size(), x.shape());
  Config::Items pairs;
  for (const Margins& added : margins) pairs.push_back(Config::list({added.before, added.after}));
  return NodeBuilder("Pad", {{"pad_width", Config::list(pairs)}})
      .argument(x)
      .keyword("constant_values", value)
      .output();
}

Symbol concatenate(const Symbols& symbols, int64_t axis) {
  return NodeBuilder("Concatenate", {{"axis", axis}}).list(symbols).output();
}

Symbol stack(const Symbols& symbols, int64_t axis) {
  return NodeBuilder("Stack", {{"axis", axis}}).list(symbols).output();
}

/// Keras opens a split only if its indices count from the start and never fall.
static std::vector<int64_t> rising_indices(std::vector<int64_t> indices, int64_t size) {
  for (int64_t& index : indices) {
    if (index < 0 && size == unknown)
      fail("split: the index {} counts from the end of an axis whose size is free", index);
    if (index < 0) index = std::max<int64_t>(index + size, 0);
  }
  if (!std::ranges::is_sorted(indices))
    fail("split: the indices of a symbol's parts must not fall, got {}", to_config(indices).dump());
  return indices;
}

Symbols split(const Symbol& x, const Sizes& indices_or_sections, int64_t axis) {
  Config parts = indices_or_sections.empty() ? Config(1) : to_config(indices_or_sections);
  if (parts.is_list()) parts = to_config(rising_indices(indices_or_sections.values(), x.shape()[axis]));
  return NodeBuilder("Split", {{"indices_or_sections", parts}, {"axis", axis}}).argument(x).outputs();
}

Symbol take(const Symbol& x, const Symbol& indices, int64_t axis) {
  return NodeBuilder("Take", {{"axis", axis}}).argument(x).argument(indices).output();
}

Symbol take_along_axis(const Symbol& x, const Symbol& indices, int64_t axis) {
  return NodeBuilder("TakeAlongAxis", {{"axis", axis}}).argument(x).argument(indices).output();
}

Symbol one_hot(const Symbol& indices, int64_t num_classes, const OneHotOptions& options) {
  // Keras knows the last axis only as -1, and the others only from the front.
  const int axis = in_context("one_hot", [&] { return join(indices.shape(), {1}).resolve_axis(options.axis); });
  NodeBuilder node("OneHot", {{"num_classes", num_classes},
                              {"axis", axis == indices.rank() ? -1 : axis},
                              {"dtype", to_config(options.dtype)}});
  if (is_floating(options.dtype)) node.operation().to(options.dtype);
  return node.argument(indices).output();
}

Symbol matmul(const Symbol& a, const Symbol& b, const MatmulOptions& options) {
  return detail::apply_operator("Matmul", options.transpose_a ? transposed_matrices(a) : a,
                                options.transpose_b ? transposed_matrices(b) : b);
}

Symbol einsum(std::string_view subscripts, const Symbols& operands) {
  std::string without_spaces(subscripts);
  std::erase(without_spaces, ' ');
  NodeBuilder node("Einsum", {{"subscripts", without_spaces}});
  for (const Symbol& operand : operands) node.argument(operand);
  return node.output();
}

Symbol dot_product_attention(const Symbol& query, const Symbol& key, const Symbol& value,
                             const AttentionOptions& options) {
  refuse_option_if(options.bias.defined() || options.mask.defined(), "dot_product_attention",
                   "a constant bias or mask");
  // Keras applies the cap only on TPUs, and refuses it elsewhere.
  refuse_option_if(options.logits_soft_cap.has_value(), "dot_product_attention", "logits_soft_cap");
  NodeBuilder node("DotProductAttention", {{"is_causal", options.is_causal}});
  if (options.scale) node.keyword("scale", *options.scale);
  return node.argument(query).argument(key).argument(value).output();
}

Symbol conv(const Symbol& x, const Symbol& kernel, const ConvolutionOptions& options) {
  refuse_option_if(x.rank() != kernel.rank(), "conv", "an input without exactly one batch axis");
  refuse_option_if(options.groups != 1, "conv", "groups");
  NodeBuilder node("Conv", {{"strides", options.strides.empty() ? Config(1) : to_config(options.strides)},
                            {"padding", named_padding("conv", options.padding)},
                            {"data_format", to_config(options.data_format)},
                            {"dilation_rate", to_config(options.dilation_rate)}});
  const int64_t channels = x.shape()[options.data_format.channels_first() ? 1 : -1];
  if (!sizes_agree(channels, kernel.shape()[-2])) {
    fail("conv: the input has shape {}, whose channels do not fit a kernel of shape {}", x.shape(), kernel.shape());
  }
  return node.argument(x).argument(kernel).output();
}

Symbol max_pool(const Symbol& x, const MaxPoolOptions& options) {
  const std::vector<int64_t>& dilations = options.dilation_rate.values();
  refuse_option_if(std::ranges::count(dilations, 1) != std::ssize(dilations), "max_pool", "dilation_rate");
  refuse_option_if(options.return_indices, "max_pool", "return_indices");
  return unary_node("MaxPool", x, pool_node_options("max_pool", x, options));
}

Symbol average_pool(const Symbol& x, const AveragePoolOptions& options) {
  refuse_option_if(options.count_include_pad, "average_pool", "count_include_pad");
  refuse_option_if(options.divisor_override.has_value(), "average_pool", "divisor_override");
  return unary_node("AveragePool", x, pool_node_options("average_pool", x, options));
}

Symbol resize(const Symbol& images, const Sizes& size, const ResizeOptions& options) {
  return unary_node("Resize", images,
                    {{"size", to_config(size.positive(2, "resize: size"))},
                     {"interpolation", options.interpolation},
                     {"antialias", options.antialias},
                     {"crop_to_aspect_ratio", options.crop_to_aspect_ratio},
                     {"pad_to_aspect_ratio", options.pad_to_aspect_ratio},
                     {"fill_value", options.fill_value},
                     {"data_format", to_config(options.data_format)}});
}

}  // namespace ops
}  // namespace tarn
