// Layer and group normalization, whose statistics are each sample's own.

#include <algorithm>

#include "layers/normalization/affine.hpp"

namespace tarn {
namespace {

/// Gives each of `rows` equal runs of x mean 0 and variance 1: batch normalization with the runs as its channels.
Tensor standardize_runs(const Tensor& x, int64_t rows, int64_t length, double epsilon) {
  const ops::BatchNormOptions options{.axis = 1, .epsilon = epsilon, .shard = BatchShard()};
  return view_as(ops::batch_norm_training(view_as(x, {1, rows, length}), {}, {}, options).output, x.shape());
}

/// x * gamma + beta, with both seen in `shape`. Either may be absent.
Tensor scaled_and_shifted(Tensor x, const Tensor& gamma, const Tensor& beta, const Shape& shape) {
  if (gamma.defined()) x = x * view_as(gamma, shape);
  return beta.defined() ? x + view_as(beta, shape) : x;
}

class LayerNormalizationImpl final : public AffineNormalization<LayerNormalizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("axis", o.axis);
    AffineNormalization::describe(fields, o);
    fields.rare("rms_scaling", o.rms_scaling, false);
  }

  void validate() override {
    AffineNormalization::validate();
    if (options_.axis.empty()) fail("axis is required");
    if (options_.rms_scaling) {
      options_.scale = true;
      options_.center = false;
    }
  }

  void build(const Specs& inputs) override {
    const Shape& input = inputs[0].shape;
    const std::vector<bool> is_normalized = Axes(options_.axis.values()).mask(input);
    Shape sizes;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (is_normalized[axis]) sizes.push_back(known_size(input, axis));
    }
    add_gamma_and_beta(sizes);
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    const Axes axes = options_.axis.values();
    const std::vector<bool> is_normalized = axes.mask(x.shape());
    Shape weight_shape = x.shape();
    for (int axis = 0; axis < x.rank(); ++axis) weight_shape[axis] = is_normalized[axis] ? weight_shape[axis] : 1;
    const bool normalizes_last_axes = std::is_sorted(is_normalized.begin(), is_normalized.end());
    if (normalizes_last_axes && !options_.rms_scaling) {
      const auto kept = static_cast<int>(std::count(is_normalized.begin(), is_normalized.end(), false));
      const auto flat = [&](const Tensor& weight) { return weight.defined() ? ops::reshape(weight, {-1}) : weight; };
      const Tensor rows = view_as(x, {x.shape().slice(0, kept).size(), weight_shape.size()});
      return view_as(ops::layer_norm(rows, flat(gamma_), flat(beta_), options_.epsilon), x.shape());
    }
    // Keras's `rms_scaling` leaves the mean in x, and yet divides by the deviation from it.
    const Tensor centered = options_.rms_scaling ? x : x - ops::mean(x, axes, true);
    const Tensor y = centered * ops::rsqrt(ops::var(x, axes, true) + options_.epsilon);
    return scaled_and_shifted(y, gamma_, beta_, weight_shape);
  }
};

constexpr int64_t one_group_per_channel = -1;

class GroupNormalizationImpl final : public AffineNormalization<GroupNormalizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("groups", o.groups);
    fields("axis", o.axis);
    AffineNormalization::describe(fields, o);
  }

  void validate() override {
    AffineNormalization::validate();
    if (options_.groups != one_group_per_channel) expect_positive("groups", options_.groups);
  }

  void build(const Specs& inputs) override {
    if (inputs[0].shape.resolve_axis(options_.axis) == 0) fail("axis must not be the batch axis");
    channels_ = known_size(inputs[0].shape, options_.axis);
    if (channels_ % options_.groups != 0) {
      fail("the input's {} channels do not divide into {} groups", channels_, options_.groups);
    }
    add_gamma_and_beta({channels_});
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const int64_t groups = options_.groups == one_group_per_channel ? channels_ : options_.groups;
    if (input.shape().resolve_axis(options_.axis) == input.rank() - 1) {
      expect_shape("the input", input.shape(), input.shape().with(-1, channels_));
      return ops::group_norm(input.to(dtype()), groups, gamma_, beta_, options_.epsilon);
    }
    // With the channels second, each group is one run of memory.
    const Tensor x = ops::move_axis(input.to(dtype()), options_.axis, 1);
    expect_shape("the input, with its channels second,", x.shape(), x.shape().with(1, channels_));
    const Tensor y = standardize_runs(x, multiply_sizes(x.shape()[0], groups),
                                      multiply_sizes(channels_ / groups, x.shape().from(2).size()), options_.epsilon);
    const Shape weight_shape = Shape(std::vector<int64_t>(x.rank(), 1)).with(options_.axis, channels_);
    return scaled_and_shifted(ops::move_axis(y, 1, options_.axis), gamma_, beta_, weight_shape);
  }

  int64_t channels_ = 0;
};

}  // namespace

void add_sample_normalization_layers(LayerTable& table) {
  add_builtin<LayerNormalizationImpl>(table, "LayerNormalization");
  add_builtin<GroupNormalizationImpl>(table, "GroupNormalization");
}

}  // namespace tarn
