#include "framework/formats/c/lowering.hpp"

#include <tarn/ops.hpp>

#include <algorithm>

#include "autograd/capture/op_rewriter.hpp"
#include "autograd/capture/passes.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "backends/support/arithmetic.hpp"
#include "framework/models/model_impl.hpp"
#include "layers/base/call_scope.hpp"

namespace tarn::c99 {
namespace {

capture::Recording traced_with_constant_weights(const Model& model) {
  Tensors inputs;
  for (const TensorSpec& spec : known_inputs(model)) {
    if (!spec.shape.from(1).is_known())
      fail("the input shape {} has free sizes; fix them with --input-shape (in C++, input_shapes)", spec.shape);
    const int64_t batch = model.impl().state().needs_whole_batch ? spec.shape[0] : 1;
    if (batch == unknown) {
      fail(
          "the model works along the first axis of {}, which is free; give every size of the ONNX file's input with "
          "--input-shape (in C++, input_shapes)",
          spec.shape);
    }
    inputs.push_back(TensorData::placeholder({spec.shape.with(0, batch)}, Device::host()));
  }
  Tensors weights = model.get_weights();
  for (Tensor& weight : weights)
    weight = weight.to(Device::host()).to(is_floating(weight.dtype()) ? DType::float32 : weight.dtype());
  const auto step = [&](const Tensors& x) {
    CallScope scope;
    scope.dtype = DType::float32;
    const Substitution constants(model.weights(), weights, Device::host(), DType::float32);
    return model.call(x);
  };
  return capture::trace(step, inputs);
}

/// (batch, spatial axes..., channels), from any number of batch axes.
Tensor with_one_batch_axis(const Tensor& x, int spatial_rank) {
  return ops::reshape(x, join({-1}, x.shape().from(x.rank() - spatial_rank - 1)));
}

Tensor conv_without_padding(ConvSpec spec, const Tensors& operands) {
  for (WindowAxis& axis : spec.window_axes) {
    axis.mode = Padding::Mode::valid;
    axis.listed = {};
  }
  return tarn::apply(make_op(ir::Conv{spec}), operands)[0];
}

/// A transposed convolution of stride s is an ordinary one with s times the filters on each axis, one set for each
/// phase, whose results are then interleaved. At stride 2 the taps (a, b, c) become (c, a) and (0, b).
class PhasedKernel {
 public:
  PhasedKernel(const ConvGeometry& geometry, int rank) : g_(geometry), axes_(std::span(g_.axes).last(rank)) {
    for (const ConvAxis& axis : axes_) {
      // With one phase the dilation can stay, and no zeros lie between the taps.
      dilations_.push_back(axis.stride == 1 ? axis.dilation : 1);
      taps_.push_back(ceil_divide((axis.kernel - 1) * axis.dilation / dilations_[-1] + 1, axis.stride));
      phases_.push_back(axis.stride);
    }
  }

  /// (taps..., filters of a group, groups * phases * channels of a group).
  Tensor rearranged(const Tensor& kernel) const {
    const std::vector<float> from = kernel.to_vector();
    const int64_t columns = phases_.size() * g_.channels;
    std::vector<float> to(taps_.size() * g_.group_filters() * columns);
    for (int64_t tap = 0; tap < g_.taps(); ++tap) {
      const auto [new_tap, phase] = place_of_tap(tap);
      for (int64_t c = 0; c < g_.group_channels(); ++c) {
        for (int64_t f = 0; f < g_.filters; ++f) {
          const int64_t column = (f / g_.group_filters() * phases_.size() + phase) * g_.group_channels() + c;
          to[(new_tap * g_.group_filters() + f % g_.group_filters()) * columns + column] =
              from[(tap * g_.group_channels() + c) * g_.filters + f];
        }
      }
    }
    return {join(taps_, {g_.group_filters(), columns}), to, Device::host()};
  }

  Tensor apply(const Tensor& upstream, const Tensor& new_kernel) const {
    const int rank = taps_.rank();
    ConvSpec spec{.window_axes = {}, .groups = g_.groups};
    std::vector<Margins> margins(rank + 2);
    std::vector<Slice> kept(1);
    for (int i = 0; i < rank; ++i) {
      const ConvAxis& axis = axes_[i];
      spec.window_axes.push_back({.size = taps_[i], .dilation = dilations_[i]});
      margins[i + 1] = {(taps_[i] - 1) * dilations_[i],
                        std::max<int64_t>(0, ceil_divide(axis.pad + axis.input, axis.stride) - axis.output)};
      kept.push_back({axis.pad, axis.pad + axis.input});
    }
    const Tensor phased =
        conv_without_padding(spec, {ops::pad(with_one_batch_axis(upstream, rank), margins), new_kernel});
    // From (batch, places..., groups, phases..., channels) to (batch, place, phase, ..., groups, channels).
    const Shape places = phased.shape().slice(0, rank + 1);
    std::vector<int64_t> order{0};
    Shape interleaved{places[0]};
    for (int i = 0; i < rank; ++i) {
      order.insert(order.end(), {i + 1, rank + 2 + i});
      interleaved.push_back(places[i + 1] * phases_[i]);
    }
    order.insert(order.end(), {rank + 1, 2 * rank + 2});
    const Tensor split = ops::reshape(phased, join(join(places, {g_.groups}), join(phases_, {g_.group_channels()})));
    return ops::slice(ops::reshape(ops::transpose(split, order), join(interleaved, {g_.channels})), kept);
  }

 private:
  std::pair<int64_t, int64_t> place_of_tap(int64_t tap) const {
    int64_t new_tap = 0;
    int64_t phase = 0;
    int64_t inner_taps = g_.taps();
    for (int i = 0; i < taps_.rank(); ++i) {
      inner_taps /= axes_[i].kernel;
      const int64_t reach = tap / inner_taps % axes_[i].kernel * axes_[i].dilation / dilations_[i];
      new_tap = new_tap * taps_[i] + taps_[i] - 1 - reach / phases_[i];
      phase = phase * phases_[i] + reach % phases_[i];
    }
    return {new_tap, phase};
  }

  ConvGeometry g_;
  std::span<const ConvAxis> axes_;
  Shape taps_;
  Shape dilations_;
  Shape phases_;
};

/// Writes some kinds in terms of others.
class Simplifier {
 public:
  explicit Simplifier(capture::Recording& recording) : recording_(recording), rewriter_(recording) {}

  void run() {
    rewriter_.run([&](const ir::Node& node) -> ir::Refs {
      if (const auto* conv = node.kind.as<ir::Conv>()) return without_padding_and_relu(node, *conv);
      if (const auto* gradient = node.kind.as<ir::ConvInputGradient>()) return as_convolution(node, gradient->spec);
      if (const auto* matmul = node.kind.as<ir::Matmul>()) return transpose_first(node, *matmul);
      if (const auto* norm = node.kind.as<ir::BatchNorm>()) {
        return rewriter_.emit_ops(std::bind_front(scaled_and_shifted, *norm), node.inputs);
      }
      if (node.kind.is<ir::ChannelMoments>()) return rewriter_.emit_ops(moments, node.inputs);
      return {};
    });
  }

 private:
  static Tensors scaled_and_shifted(const ir::BatchNorm& norm, const Tensors& in) {
    using enum ir::BatchNorm::Operand;
    const auto column = [](const Tensor& values) { return ops::reshape(values, {-1, 1}); };
    Tensor y = (in[x] - column(in[mean])) * column(in[inverse_deviation] * in[gamma]) + column(in[beta]);
    if (in.size() > residual) y = y + in[residual];
    return {norm.relu ? ops::relu(y) : y};
  }

  static Tensors moments(const Tensors& in) {
    const Tensor mean = ops::mean(in[0], {0, 2}, true);
    return {ops::reshape(mean, {-1}), ops::mean(ops::square(in[0] - mean), {0, 2})};
  }

  /// A padded copy spares the kernel all checks of bounds. The ReLU comes back as an epilogue, like any other
  /// activation.
  ir::Refs without_padding_and_relu(const ir::Node& node, const ir::Conv& conv) {
    const ConvSpec& spec = conv.spec;
    const Shape& input = node.inputs[ir::Conv::x].shape;
    std::vector<Margins> margins(input.rank());
    const int first_spatial = input.rank() - 1 - spec.rank();
    for (int i = 0; i < spec.rank(); ++i)
      margins[first_spatial + i] = spec.window_axes[i].margins(input[first_spatial + i]);
    const bool is_padded = std::ranges::count(margins, Margins()) < input.rank();
    if (!is_padded && !conv.relu) return {};
    const auto plain = [&](Tensors in) {
      if (is_padded) in[ir::Conv::x] = ops::pad(in[ir::Conv::x], margins);
      const Tensor y = conv_without_padding(spec, in);
      return Tensors{conv.relu ? ops::relu(y) : y};
    };
    return rewriter_.emit_ops(plain, node.inputs);
  }

  ir::Refs as_convolution(const ir::Node& node, const ConvSpec& spec) {
    const Tensor kernel = recording_.constant_of(node.inputs[ir::ConvInputGradient::kernel]);
    if (!kernel.defined() || spec.sets(kernel.shape()).rank() > 0) return {};
    const Shape& result = node.outputs[0].shape;
    const PhasedKernel phased(spec.geometry(result, kernel.shape()), spec.rank());
    const Tensor new_kernel = phased.rearranged(kernel);
    return rewriter_.emit_ops(
        [&](const Tensors& in) { return Tensors{ops::reshape(phased.apply(in[0], new_kernel), result)}; },
        {node.inputs[ir::ConvInputGradient::upstream]});
  }

  ir::Refs transpose_first(const ir::Node& node, const ir::Matmul& matmul) {
    if (!matmul.transpose_a && !matmul.transpose_b) return {};
    const auto plain = [&](const Tensors& in) {
      const auto turned = [](const Tensor& matrices, bool is_transposed) {
        return is_transposed ? ops::move_axis(matrices, -1, -2) : matrices;
      };
      return Tensors{
          ops::matmul(turned(in[ir::Matmul::a], matmul.transpose_a), turned(in[ir::Matmul::b], matmul.transpose_b))};
    };
    return rewriter_.emit_ops(plain, node.inputs);
  }

  const capture::Recording& recording_;
  capture::OpRewriter rewriter_;
};

/// Whether an epilogue can index an input by the product's row and column alone.
bool suits_epilogue(const ir::Expression::Runs& runs, int64_t columns) {
  return runs.size() == 1 || (runs.size() == 2 && runs[1] == ir::Expression::Run{columns, false});
}

void join_epilogues(ir::Program& program) {
  ir::Rewriter rewriter(program);
  rewriter.run([&](const ir::Node& node) -> ir::Refs {
    const auto* fused = dynamic_cast<const FusedExpression*>(node.kernel.get());
    for (size_t place = 0; fused != nullptr && place < node.inputs.size(); ++place) {
      const std::optional<ir::Node> host = rewriter.single_use_producer(node.inputs[place]);
      if (!host || !host->kind.is<ir::Conv, ir::Matmul>() ||
          dynamic_cast<const FusedExpression*>(host->kernel.get()) != nullptr)
        continue;
      const Shape& product = host->outputs[0].shape;
      const auto is_simple = [&](const ir::Expression::Runs& runs) { return suits_epilogue(runs, product[-1]); };
      if (product.size() != node.outputs[0].shape.size() || !std::ranges::all_of(fused->expression.inputs, is_simple))
        continue;
      ir::Refs inputs = host->inputs;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (i != place) inputs.push_back(node.inputs[i]);
      }
      return rewriter.emit(
          host->kind,
          std::make_shared<FusedExpression>(fused->expression, FusedExpression::Host{host->inputs.size(), place}),
          inputs);
    }
    return {};
  });
}

}  // namespace

void FusedExpression::run(Backend& /*backend*/, std::span<const In> /*inputs*/,
                          std::span<const Out> /*outputs*/) const {
  fail("a step that was lowered for C is only written, and never run");
}

capture::Recording lowered_prediction(const Model& model) {
  capture::Recording recording = traced_with_constant_weights(model);
  ir::remove_dead_nodes(recording.program);
  capture::propagate_layouts(recording);
  capture::fold_padding(recording);
  capture::fold_batch_norm(recording);
  capture::expand_fused_ops(recording, [](const ir::Node& node) {
    const auto* resample = node.kind.as<ir::Resample>();
    return node.kind.is<ir::Recurrence>() || (resample != nullptr && !resample->is_transposed);
  });
  Simplifier(recording).run();
  ir::fuse_elementwise(recording.program, [](ir::Expression expression) {
    return std::make_shared<FusedExpression>(std::move(expression));
  });
  join_epilogues(recording.program);
  return recording;
}

}  // namespace tarn::c99
