// Batch normalization. Statistics and their application are separate ops, forward and backward, so that the
// statistics can be combined across processes in between. Tensors are (outer, channels, inner) or (channels).

#include <tarn/ops/norm.hpp>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/collectives.hpp"
#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

/// A per-channel tensor, shaped to broadcast over the data.
Tensor column(const Tensor& values) { return ops::expand_dims(values, 1); }
Tensor per_channel_sum(const Tensor& x) { return ops::sum(x, {0, 2}); }
int64_t values_per_channel(const Tensor& x) { return x.shape()[0] * x.shape()[2]; }
AxisSplit split_of(const In& x) { return split_at(x.shape(), 1, 2); }

/// An op whose channels are independent, so that the mapped axis can join them.
class PerChannelOp : public BuiltinOp {
 public:
  Tensors batch(const Batch& call) const override {
    Tensors inputs = call.all_stacked();
    const Shape data = inputs[0].shape();
    const int64_t channels = multiply_sizes(call.size, data[2]);
    for (Tensor& input : inputs) {
      input = input.rank() == 2 ? view_as(input, {channels})
                                : view_as(ops::move_axis(input, 0, 1), {data[1], channels, data[3]});
    }
    Tensors outputs = tarn::apply(call.op, inputs);
    for (Tensor& output : outputs) {
      output = output.rank() == 1 ? view_as(output, {call.size, data[2]})
                                  : ops::move_axis(view_as(output, {data[1], call.size, data[2], data[3]}), 1, 0);
    }
    return outputs;
  }

 protected:
  /// Checks the per-channel inputs, and gives their spec.
  static TensorSpec channel_spec(const Specs& in) {
    TensorSpec spec{{in[0].shape[1]}, float_type(in)};
    for (const TensorSpec& input : in) {
      if (input.shape.rank() != 3) expect_shape("a per-channel tensor", input.shape, spec.shape);
    }
    return spec;
  }
};

class ChannelMoments final : public PerChannelOp {
 public:
  std::string_view name() const override { return "channel_moments"; }
  ir::Kind kind() const override { return ir::ChannelMoments{}; }
  Specs infer(const Specs& in) const override { return Specs(2, channel_spec(in)); }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.channel_moments(split_of(in[0]), in[0], out[0], out[1]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& x = call.inputs[0];
    const Tensor slope = column(call.upstream[0]) + column(2 * call.upstream[1]) * (x - column(call.outputs[0]));
    return {slope / values_per_channel(x)};
  }
};

/// (dy, x, mean) -> the sums of dy and of dy * (x - mean).
class BatchNormSums final : public PerChannelOp {
 public:
  std::string_view name() const override { return "batch_norm_sums"; }
  ir::Kind kind() const override { return ir::BatchNormSums{}; }
  Specs infer(const Specs& in) const override { return Specs(2, channel_spec(in)); }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    using enum ir::BatchNormSums::Operand;
    backend.batch_norm_sums(split_of(in[x]), in[upstream], in[x], in[mean], out[0], out[1]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& dy = call.inputs[ir::BatchNormSums::upstream];
    const Tensor& x = call.inputs[ir::BatchNormSums::x];
    const Tensor& mean = call.inputs[ir::BatchNormSums::mean];
    const Tensor& of_centered = call.upstream[1];
    return {column(call.upstream[0]) + column(of_centered) * (x - column(mean)), column(of_centered) * dy,
            -(of_centered * call.outputs[0])};
  }
};

/// (dy, x, mean, a, b, c) -> a * dy + b * (x - mean) + c.
class BatchNormGradient final : public PerChannelOp {
 public:
  std::string_view name() const override { return "batch_norm_gradient"; }
  ir::Kind kind() const override { return ir::BatchNormGradient{}; }
  Specs infer(const Specs& in) const override { return {{in[0].shape, channel_spec(in).dtype}}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    using enum ir::BatchNormGradient::Operand;
    backend.batch_norm_gradient(split_of(in[x]), in[upstream], in[x], in[mean], in[a], in[b], in[c], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    using enum ir::BatchNormGradient::Operand;
    const Tensors& in = call.inputs;
    const Tensor& g = call.upstream[0];
    const Tensors totals = tarn::apply(std::make_shared<BatchNormSums>(), {g, in[x], in[mean]});
    Tensors gradients(in.size());
    gradients[upstream] = column(in[a]) * g;
    gradients[x] = column(in[b]) * g;
    gradients[mean] = -(in[b] * totals[0]);
    gradients[a] = per_channel_sum(g * in[upstream]);
    gradients[b] = totals[1];
    gradients[c] = totals[0];
    return gradients;
  }
};

/// Inputs: x, mean, inverse deviation, gamma, beta.
class BatchNorm final : public PerChannelOp {
 public:
  /// With `own_statistics`, mean and deviation are those of x. The gradient through them is then folded into that of
  /// x, which takes two passes over the data in place of five. With `shard`, they are those of the whole batch, of
  /// which x is one rank's part.
  BatchNorm(bool own_statistics, const BatchShard& shard, bool relu = false)
      : own_statistics_(own_statistics), shard_(shard), relu_(relu) {}

  std::string_view name() const override { return "batch_norm"; }
  ir::Kind kind() const override { return ir::BatchNorm{relu_}; }
  Specs infer(const Specs& in) const override { return {{in[0].shape, channel_spec(in).dtype}}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    using enum ir::BatchNorm::Operand;
    backend.batch_norm(split_of(in[x]), relu_, in[x], in[mean], in[inverse_deviation], in[gamma], in[beta],
                       optional_operand(in, residual), out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& x = call.inputs[ir::BatchNorm::x];
    const Tensor& mean = call.inputs[ir::BatchNorm::mean];
    const Tensor& inverse = call.inputs[ir::BatchNorm::inverse_deviation];
    const Tensor& gamma = call.inputs[ir::BatchNorm::gamma];
    const Tensor& g = call.upstream[0];
    const Tensor scale = gamma * inverse;
    const Tensors totals = tarn::apply(std::make_shared<BatchNormSums>(), {g, x, mean});
    Tensors gradients{{}, {}, {}, totals[1] * inverse, totals[0]};
    if (!own_statistics_) {
      if (call.wanted[0]) gradients[0] = g * column(scale);
      if (call.wanted[1]) gradients[1] = -(totals[0] * scale);
      if (call.wanted[2]) gradients[2] = totals[1] * gamma;
    } else if (call.wanted[0]) {
      // The mean of dy and of dy * (x - mean), over the samples that gave the statistics.
      const Tensors whole = all_reduce_together(totals, shard_);
      const double per_value = shard_.share() / static_cast<double>(values_per_channel(x));
      const Tensor factor = scale * -per_value;
      const Tensor of_centered = shard_.is_distributed() ? whole[1] * inverse : gradients[3];
      gradients[0] =
          apply_op<BatchNormGradient>({g, x, mean, scale, factor * inverse * of_centered, factor * whole[0]});
    }
    return gradients;
  }

 private:
  bool own_statistics_;
  BatchShard shard_;
  bool relu_;
};

Tensor around_channels(const Tensor& x, int64_t axis) {
  return view_around(as_float(x), in_context("batch_norm", [&] { return x.shape().resolve_axis(axis); }));
}

ops::Moments moments_of(const Tensor& data) {
  const Tensors moments = tarn::apply(std::make_shared<ChannelMoments>(), {data});
  return {moments[0], moments[1]};
}

Tensor normalize(const Tensor& data, const ops::Moments& moments, const Tensor& gamma, const Tensor& beta,
                 double epsilon, bool own_statistics, const BatchShard& shard = {}) {
  return apply_op<BatchNorm>(
      {data, moments.mean, ops::rsqrt(moments.variance + epsilon),
       gamma.defined() ? gamma : ops::ones_like(moments.mean), beta.defined() ? beta : ops::zeros_like(moments.mean)},
      own_statistics, shard);
}

}  // namespace

OpPtr make_op(const ir::BatchNorm& norm) { return std::make_shared<BatchNorm>(false, BatchShard(), norm.relu); }

namespace ops {

Moments channel_moments(const Tensor& x, int64_t axis) { return moments_of(around_channels(x, axis)); }

Tensor batch_norm(const Tensor& x, const Moments& moments, const Tensor& gamma, const Tensor& beta,
                  const BatchNormOptions& options) {
  return view_as(normalize(around_channels(x, options.axis), moments, gamma, beta, options.epsilon, false), x.shape());
}

BatchNormResult batch_norm_training(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                                    const BatchNormOptions& options) {
  const Tensor data = around_channels(x, options.axis);
  const BatchShard shard = options.shard.value_or(InheritedShard::current());
  const Moments moments = pool_moments(moments_of(data), shard);
  return {view_as(normalize(data, moments, gamma, beta, options.epsilon, true, shard), x.shape()), moments};
}

}  // namespace ops
}  // namespace tarn
