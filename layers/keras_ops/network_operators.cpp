// Keras's operators for activations, windows, attention and images.

#include <tarn/activation.hpp>

#include <numbers>

#include "autograd/ops/indices.hpp"
#include "backends/support/fail.hpp"
#include "layers/activations/softmax.hpp"
#include "layers/keras_ops/operators.hpp"

namespace tarn::keras_ops {
namespace {

Entry activation(const char* name) {
  return plain("nn", [function = ActivationFunction(name)](const Operands& in) { return function(in.x()); });
}

auto bind_gelu(Fields& fields) {
  const bool is_approximate = option(fields, "approximate", true);
  return [=](const Tensor& x) {
    if (!is_approximate) return ActivationFunction("gelu")(x);
    // Hendrycks and Gimpel's approximation by tanh.
    constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double cubic_weight = 0.044715;
    return 0.5 * x * (1 + ops::tanh(slope * (x + cubic_weight * x * x * x)));
  };
}

auto bind_leaky_relu(Fields& fields) {
  const double slope = option(fields, "negative_slope", 0.2);
  return [=](const Tensor& x) { return ops::where(x < 0, slope * x, x); };
}

/// A null axis means all axes, the batch among them.
auto bind_softmax(Fields& fields) {
  const bool is_over_all = is_given_as_null(fields, "axis");
  const auto axes = option<Integers>(fields, "axis", {-1});
  return [=](const Tensor& x) { return is_over_all ? joint_softmax(x, Axes()) : softmax_over(x, axes); };
}

auto bind_log_softmax(Fields& fields) {
  if (is_given_as_null(fields, "axis")) fail("axis=null is not supported");
  const auto axis = option<int64_t>(fields, "axis", -1);
  return [=](const Tensor& x) { return ops::log_softmax(x, axis); };
}

auto bind_one_hot(Fields& fields) {
  const auto classes = required<int64_t>(fields, "num_classes");
  const auto axis = option<int64_t>(fields, "axis", -1);
  const DType dtype = option(fields, "dtype", DType::float32);
  fields.unsupported("sparse", false);
  return [=](const Operands& in) { return ops::one_hot(as_indices(in.x()), classes, {axis, in.computed_type(dtype)}); };
}

template <class Options>
Entry pooling(Tensor (*op)(const Tensor&, const Options&)) {
  return of_operands("nn", [op](Fields& fields) {
    Options options;
    fields.required("pool_size", options.pool_size);
    fields("strides", options.strides);
    fields("padding", options.padding);
    fields("data_format", options.data_format);
    return [=](const Operands& in) { return op(in.tensor(0, "inputs"), options); };
  });
}

/// A kernel with fewer channels than the input makes the convolution grouped.
auto bind_conv(Fields& fields) {
  ops::ConvolutionOptions options;
  fields("strides", options.strides);
  fields("padding", options.padding);
  fields("data_format", options.data_format);
  fields("dilation_rate", options.dilation_rate);
  return [=](const Operands& in) {
    const Tensor x = in.tensor(0, "inputs");
    const Tensor kernel = in.tensor(1, "kernel");
    const int64_t channels = x.shape()[options.data_format.channels_first() ? 1 : -1];
    ops::ConvolutionOptions grouped = options;
    if (kernel.shape()[-2] > 0) grouped.groups = std::max<int64_t>(channels / kernel.shape()[-2], 1);
    return ops::conv(x, kernel, grouped);
  };
}

auto bind_attention(Fields& fields) {
  const bool is_causal = option(fields, "is_causal", false);
  fields.ignore({"flash_attention"});
  fields.unsupported("attn_logits_soft_cap", nullptr);
  return [=](const Operands& in) {
    ops::AttentionOptions options{.is_causal = is_causal};
    if (!in.optional_value(3, "bias").is_null()) options.bias = in.tensor(3, "bias");
    if (!in.optional_value(4, "mask").is_null()) options.mask = in.tensor(4, "mask");
    const Config& scale = in.optional_value(5, "scale");
    if (!scale.is_null()) options.scale = scale.as_number();
    return ops::dot_product_attention(in.tensor(0, "query"), in.tensor(1, "key"), in.tensor(2, "value"), options);
  };
}

auto bind_resize(Fields& fields) {
  const auto size = required<Sizes>(fields, "size");
  ops::ResizeOptions options;
  fields("interpolation", options.interpolation);
  fields("antialias", options.antialias);
  fields("crop_to_aspect_ratio", options.crop_to_aspect_ratio);
  fields("pad_to_aspect_ratio", options.pad_to_aspect_ratio);
  fields.unsupported("fill_mode", "constant");
  fields("fill_value", options.fill_value);
  fields("data_format", options.data_format);
  return [=](const Operands& in) { return ops::resize(in.tensor(0, "images"), size, options); };
}

}  // namespace

void add_network_operators(Table& table) {
  table["Relu"] = activation("relu");
  table["Relu6"] = activation("relu6");
  table["Sigmoid"] = activation("sigmoid");
  table["Silu"] = activation("silu");
  table["Softplus"] = activation("softplus");
  table["Selu"] = activation("selu");
  table["HardSigmoid"] = activation("hard_sigmoid");
  table["HardSilu"] = activation("hard_silu");
  table["Gelu"] = of_tensor("nn", bind_gelu);
  table["LeakyRelu"] = of_tensor("nn", bind_leaky_relu);
  table["Softmax"] = of_tensor("nn", bind_softmax);
  table["LogSoftmax"] = of_tensor("nn", bind_log_softmax);
  table["OneHot"] = with_dtype_option(of_operands("nn", bind_one_hot));
  table["MaxPool"] = pooling<MaxPoolOptions>(ops::max_pool);
  table["AveragePool"] = pooling<AveragePoolOptions>(ops::average_pool);
  table["Conv"] = of_operands("nn", bind_conv);
  table["DotProductAttention"] = of_operands("nn", bind_attention);
  table["Resize"] = of_operands("image", bind_resize);
}

}  // namespace tarn::keras_ops
