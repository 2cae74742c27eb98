// Convolution and its two gradients, each of which has the other two as its own gradients. The ops are channels-last.
// Under vmap a kernel gains leading axes, one set of weights per entry of the input's matching axes.

#include "autograd/ops/conv.hpp"

#include <tarn/ir/windows.hpp>
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// Whether the mapped axis can join the batch, with one kernel for all slices.
bool shares_kernel(const ConvSpec& spec, const Batch& call) {
  using enum ir::Conv::Operand;
  const bool maps_bias = call.inputs.size() > bias && call.mapped[bias];
  const bool is_one_kernel = call.inputs[kernel].rank() == spec.rank() + 2;
  return !call.mapped[kernel] && !maps_bias && is_one_kernel;
}

/// Each output element of the forward pass takes a multiplication and an addition for each element of its window.
double conv_flops(const ConvSpec& spec, const Shape& output, const Shape& kernel) {
  const Shape window = kernel.slice(spec.sets(kernel).rank(), kernel.rank() - 1);
  return 2 * static_cast<double>(output.size()) * static_cast<double>(window.size());
}

/// Inputs: x, kernel, and perhaps a bias.
class ConvForward final : public BuiltinOp {
 public:
  ConvForward(ConvSpec spec, bool relu) : spec_(std::move(spec)), relu_(relu) {}

  std::string_view name() const override { return "conv"; }
  ir::Kind kind() const override { return ir::Conv{spec_, relu_}; }
  Specs infer(const Specs& in) const override {
    if (in.size() > 2) expect_shape("the bias", in[2].shape, join(spec_.sets(in[1].shape), {in[1].shape[-1]}));
    if (in[1].shape[-2] == 0) fail("the kernel has no input channels");
    return {{spec_.output_shape(in[0].shape, in[1].shape), float_type(in)}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.conv(spec_.geometry(in[0].shape(), in[1].shape()), relu_, in[0], in[1],
                 optional_operand(in, ir::Conv::bias), out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    using enum ir::Conv::Operand;
    const Tensors& in = call.inputs;
    const Tensor g = relu_ ? keep_where_positive(call.upstream[0], call.outputs[0]) : call.upstream[0];
    Tensors gradients(in.size());
    if (in.size() > bias && call.wanted[bias]) {
      const Shape sets = spec_.sets(in[kernel].shape());
      const Shape rows{g.shape().slice(sets.rank(), g.rank() - 1).size(), g.shape()[-1]};
      gradients[bias] = ops::sum(view_as(g, join(sets, rows)), -2);
    }
    if (call.wanted[kernel]) gradients[kernel] = gradient_of_filter(spec_, in[x], g, in[kernel].shape());
    if (call.wanted[x]) gradients[x] = gradient_of_input(spec_, g, in[kernel], in[x].shape());
    return gradients;
  }
  Tensors batch(const Batch& call) const override {
    return tarn::apply(call.op, shares_kernel(spec_, call) ? call.inputs : call.all_stacked());
  }
  std::optional<double> flops(std::span<const In> in, std::span<const Out> out) const override {
    return conv_flops(spec_, out[0].shape(), in[1].shape());
  }

 private:
  ConvSpec spec_;
  bool relu_;
};

/// Inputs: upstream, kernel.
class ConvInputGradient final : public BuiltinOp {
 public:
  ConvInputGradient(ConvSpec spec, Shape input_shape) : spec_(std::move(spec)), input_shape_(std::move(input_shape)) {}

  std::string_view name() const override { return "conv_input_gradient"; }
  ir::Kind kind() const override { return ir::ConvInputGradient{spec_}; }
  Specs infer(const Specs& in) const override {
    expect_shape("the upstream", in[0].shape, spec_.output_shape(input_shape_, in[1].shape));
    return {{input_shape_, float_type(in)}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.conv_input_gradient(spec_.geometry(input_shape_, in[1].shape()), in[0], in[1], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensors& in = call.inputs;
    return {call.wanted[0] ? apply_op<ConvForward>({call.upstream[0], in[1]}, spec_, false) : Tensor(),
            call.wanted[1] ? gradient_of_filter(spec_, call.upstream[0], in[0], in[1].shape()) : Tensor()};
  }
  Tensors batch(const Batch& call) const override {
    const Tensors in = shares_kernel(spec_, call) ? call.inputs : call.all_stacked();
    return {gradient_of_input(spec_, in[0], in[1], join({call.size}, input_shape_))};
  }
  std::optional<double> flops(std::span<const In> in, std::span<const Out> /*out*/) const override {
    return conv_flops(spec_, in[0].shape(), in[1].shape());
  }

 private:
  ConvSpec spec_;
  Shape input_shape_;
};

/// Inputs: x, upstream.
class ConvFilterGradient final : public BuiltinOp {
 public:
  ConvFilterGradient(ConvSpec spec, Shape kernel_shape)
      : spec_(std::move(spec)), kernel_shape_(std::move(kernel_shape)) {}

  std::string_view name() const override { return "conv_filter_gradient"; }
  ir::Kind kind() const override { return ir::ConvFilterGradient{spec_}; }
  Specs infer(const Specs& in) const override {
    expect_shape("the upstream", in[1].shape, spec_.output_shape(in[0].shape, kernel_shape_));
    return {{kernel_shape_, float_type(in)}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.conv_filter_gradient(spec_.geometry(in[0].shape(), kernel_shape_), in[0], in[1], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensors& in = call.inputs;
    return {call.wanted[0] ? gradient_of_input(spec_, in[1], call.upstream[0], in[0].shape()) : Tensor(),
            call.wanted[1] ? apply_op<ConvForward>({in[0], call.upstream[0]}, spec_, false) : Tensor()};
  }
  Tensors batch(const Batch& call) const override {
    return {gradient_of_filter(spec_, call.stacked(0), call.stacked(1), join({call.size}, kernel_shape_))};
  }
  std::optional<double> flops(std::span<const In> in, std::span<const Out> out) const override {
    return conv_flops(spec_, in[1].shape(), out[0].shape());
  }

 private:
  ConvSpec spec_;
  Shape kernel_shape_;
};

/// Translates a call in the user's terms to the channels-last ops.
class ConvArguments {
 public:
  ConvArguments(const Shape& input, const Shape& kernel, const ops::ConvolutionOptions& options) {
    const int rank = kernel.rank() - 2;
    if (rank < 1 || rank > 3) {
      fail("conv: the kernel has shape {}; expected 1 to 3 tap axes, channels and filters", kernel);
    }
    if (input.rank() <= rank) fail("conv: the input has shape {}; expected {} spatial axes and channels", input, rank);
    spec = in_context("conv", [&] {
      return ConvSpec{
          make_window_axes(rank, "kernel_size", kernel.slice(0, rank).sizes(),
                           options.strides.empty() ? 1 : options.strides, options.dilation_rate, options.padding),
          options.groups};
    });
    channel_axis_ = options.data_format.channels_first() ? -rank - 1 : -1;
  }

  Tensor to_channels_last(const Tensor& x) const { return ops::move_axis(x, channel_axis_, -1); }
  Tensor to_users_format(const Tensor& y) const { return ops::move_axis(y, -1, channel_axis_); }
  Shape to_channels_last(const Shape& shape) const {
    const int axis = shape.resolve_axis(channel_axis_);
    return join(join(shape.slice(0, axis), shape.from(axis + 1)), {shape[axis]});
  }

  ConvSpec spec;

 private:
  int channel_axis_;
};

}  // namespace

Tensor gradient_of_input(const ConvSpec& spec, const Tensor& upstream, const Tensor& kernel, const Shape& input_shape) {
  return apply_op<ConvInputGradient>({upstream, kernel}, spec, input_shape);
}

Tensor gradient_of_filter(const ConvSpec& spec, const Tensor& x, const Tensor& upstream, const Shape& kernel_shape) {
  return apply_op<ConvFilterGradient>({x, upstream}, spec, kernel_shape);
}

OpPtr make_op(const ir::Conv& conv) { return std::make_shared<ConvForward>(conv.spec, conv.relu); }

Tensor conv_with_bias(const Tensor& x, const Tensor& kernel, const Tensor& bias, bool relu,
                      const ops::ConvolutionOptions& options) {
  const ConvArguments call(x.shape(), kernel.shape(), options);
  Tensors inputs = Operand::unify(call.to_channels_last(x), kernel, DType::float32);
  if (bias.defined()) inputs.push_back(bias.to(inputs[0].dtype()));
  return call.to_users_format(apply_op<ConvForward>(inputs, call.spec, relu));
}

namespace ops {

Tensor conv(const Tensor& x, const Tensor& kernel, const ConvolutionOptions& options) {
  return conv_with_bias(x, kernel, {}, false, options);
}

Tensor conv_input_gradient(const Tensor& upstream, const Tensor& kernel, const Shape& input_shape,
                           const ConvolutionOptions& options) {
  const ConvArguments call(input_shape, kernel.shape(), options);
  return call.to_users_format(
      gradient_of_input(call.spec, call.to_channels_last(upstream), kernel, call.to_channels_last(input_shape)));
}

Tensor conv_filter_gradient(const Tensor& x, const Tensor& upstream, const Shape& kernel_shape,
                            const ConvolutionOptions& options) {
  const ConvArguments call(x.shape(), kernel_shape, options);
  return gradient_of_filter(call.spec, call.to_channels_last(x), call.to_channels_last(upstream), kernel_shape);
}

}  // namespace ops
}  // namespace tarn
