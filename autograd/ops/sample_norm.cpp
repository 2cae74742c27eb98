// Normalization by each sample's own statistics. The fused ops work on (samples, pixels, channels).

#include <tarn/derivatives.hpp>
#include <tarn/ops/norm.hpp>

#include "autograd/ops/common.hpp"
#include "autograd/ops/fused_op.hpp"

namespace tarn {
namespace {

/// Batch normalization, with each group of each sample as one channel.
Tensors unfused_sample_norm(const ir::SampleNorm& norm, const Tensors& in) {
  const Shape& shape = in[ir::SampleNorm::x].shape();
  const Shape statistics{shape[0], norm.groups};
  const Tensor by_channel = ops::move_axis(in[ir::SampleNorm::x], 2, 1);
  const Tensor runs = view_as(by_channel, {1, statistics.size(), multiply_sizes(shape[2] / norm.groups, shape[1])});
  ops::BatchNormResult standard;
  if (norm.is_centered) {
    standard = ops::batch_norm_training(runs, {}, {}, {.axis = 1, .epsilon = norm.epsilon, .shard = BatchShard()});
  } else {
    standard.moments.variance = ops::mean(ops::square(runs), -1, true);
    standard.moments.mean = ops::zeros_like(standard.moments.variance);
    standard.output = runs * ops::rsqrt(standard.moments.variance + norm.epsilon);
  }
  const Tensor y = ops::move_axis(view_as(standard.output, by_channel.shape()), 1, 2);
  return {y * in[ir::SampleNorm::gamma] + in[ir::SampleNorm::beta], view_as(standard.moments.mean, statistics),
          view_as(ops::rsqrt(standard.moments.variance + norm.epsilon), statistics)};
}

class SampleNormGradient final : public FusedOp {
 public:
  explicit SampleNormGradient(const ir::SampleNorm& norm) : norm_(norm) {}

  std::string_view name() const override { return "sample_norm_gradient"; }
  ir::Kind kind() const override { return ir::SampleNormGradient{norm_}; }
  Specs infer(const Specs& in) const override { return {in.begin(), in.begin() + ir::SampleNormGradient::means}; }

  /// The statistics are functions of x, so this computes them again.
  Tensors unfused(const Tensors& in) const override {
    const auto normalized = [&](const Tensors& sources) {
      return unfused_sample_norm(norm_, sources)[ir::SampleNorm::normalized];
    };
    const Tensors sources(in.begin(), in.begin() + ir::SampleNormGradient::means);
    return tarn::vjp(normalized, sources).second(in[ir::SampleNormGradient::upstream]);
  }

 private:
  ir::SampleNorm norm_;
};

class SampleNorm final : public FusedOp {
 public:
  explicit SampleNorm(const ir::SampleNorm& norm) : norm_(norm) {}

  std::string_view name() const override { return "sample_norm"; }
  ir::Kind kind() const override { return norm_; }
  Tensors unfused(const Tensors& in) const override { return unfused_sample_norm(norm_, in); }

  Specs infer(const Specs& in) const override {
    const TensorSpec& x = in[ir::SampleNorm::x];
    const TensorSpec statistics{{x.shape[0], norm_.groups}, x.dtype};
    return {x, statistics, statistics};
  }

  Tensors vjp(const Pullback& call) const override {
    Tensors inputs = call.inputs;
    inputs.insert(inputs.end(), {call.outputs[ir::SampleNorm::means], call.outputs[ir::SampleNorm::inverse_deviations],
                                 call.upstream[ir::SampleNorm::normalized]});
    return apply_fused(std::make_shared<SampleNormGradient>(norm_), inputs);
  }

 private:
  ir::SampleNorm norm_;
};

/// The axes before `first_pixel_axis` count samples, and the last is the channels.
Tensor sample_norm(const ir::SampleNorm& norm, const Tensor& input, int first_pixel_axis, const Tensor& gamma,
                   const Tensor& beta) {
  const Tensor x = as_float(input);
  const Shape& shape = x.shape();
  const Shape channels{shape[-1]};
  if (channels[0] < 1) fail("the last axis of shape {} must have a known size of at least 1", shape);
  if (norm.groups < 1 || channels[0] % norm.groups != 0)
    fail("{} channels do not divide into {} groups", channels[0], norm.groups);
  const auto given_or = [&](const char* name, const Tensor& weight, double fallback) {
    if (!weight.defined()) return ops::full(channels, fallback, x.dtype(), x.device());
    expect_shape(name, weight.shape(), channels);
    return weight.to(x.dtype());
  };
  const Shape grouped{shape.slice(0, first_pixel_axis).size(), shape.slice(first_pixel_axis, shape.rank() - 1).size(),
                      channels[0]};
  const Tensors inputs{view_as(x, grouped), given_or("gamma", gamma, 1), given_or("beta", beta, 0)};
  return view_as(apply_fused(std::make_shared<SampleNorm>(norm), inputs)[ir::SampleNorm::normalized], shape);
}

}  // namespace

namespace ops {

Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  return in_context("layer_norm", [&] { return sample_norm({.epsilon = epsilon}, x, x.rank() - 1, gamma, beta); });
}

Tensor rms_norm(const Tensor& x, const Tensor& gamma, double epsilon) {
  return in_context(
      "rms_norm", [&] { return sample_norm({.epsilon = epsilon, .is_centered = false}, x, x.rank() - 1, gamma, {}); });
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& gamma, const Tensor& beta, double epsilon) {
  return in_context("group_norm", [&] {
    if (x.rank() < 2) fail("the input has shape {}; expected a batch axis and channels", x.shape());
    return sample_norm({.groups = groups, .epsilon = epsilon}, x, 1, gamma, beta);
  });
}

}  // namespace ops
}  // namespace tarn
