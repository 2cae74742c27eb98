#include <tarn/tape.hpp>

#include "autograd/ops/collectives.hpp"
#include "layers/base/masks.hpp"
#include "layers/normalization/affine.hpp"

namespace tarn {
namespace {

class BatchNormalizationImpl final : public AffineNormalization<BatchNormalizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    Sizes axis = o.axis;  // Keras 2 saves a list.
    fields("axis", axis);
    o.axis = axis.expanded(1, "axis")[0];
    fields("momentum", o.momentum);
    AffineNormalization::describe(fields, o);
    fields("moving_mean_initializer", o.moving_mean_initializer);
    fields("moving_variance_initializer", o.moving_variance_initializer);
    fields.ignore({"synchronized", "fused", "renorm_clipping", "renorm_momentum"});
    fields.unsupported("renorm", false);
    fields.unsupported("virtual_batch_size", nullptr);
    fields.unsupported("adjustment", nullptr);
  }

  void validate() override {
    AffineNormalization::validate();
    expect_within("momentum", options_.momentum, 0, 1);
  }

  void build(const Specs& inputs) override {
    const Shape channels{known_size(inputs[0].shape, options_.axis)};
    add_gamma_and_beta(channels);
    moving_mean_ = add_weight({"moving_mean", channels, options_.moving_mean_initializer, false});
    moving_variance_ = add_weight({"moving_variance", channels, options_.moving_variance_initializer, false});
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    const Tensor x = input.to(dtype());
    ops::BatchNormOptions op_options{options_.axis, options_.epsilon};
    if (call.shard.is_distributed()) op_options.shard = call.shard;
    if (!call.training || !follows_batches() || x.size() == 0) {
      return ops::batch_norm(x, {moving_mean_, moving_variance_}, gamma_, beta_, op_options);
    }
    const Tensor mask = mask_of(input);
    const ops::BatchNormResult result =
        mask.defined() ? normalize_masked(x, mask, op_options) : ops::batch_norm_training(x, gamma_, beta_, op_options);
    const NoGradient no_gradient;
    const double momentum = options_.momentum;
    moving_mean_.assign(moving_mean_ * momentum + result.moments.mean * (1 - momentum));
    moving_variance_.assign(moving_variance_ * momentum + result.moments.variance * (1 - momentum));
    return result.output;
  }

  /// By the moments of the positions that the mask shows.
  ops::BatchNormResult normalize_masked(const Tensor& x, const Tensor& mask,
                                        const ops::BatchNormOptions& op_options) const {
    constexpr double count_margin = 1e-7;  // Keras's, against a batch that is all padding.
    expect_mask_of_rows(mask, x);
    const int channel_axis = x.shape().resolve_axis(options_.axis);
    std::vector<int64_t> others;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != channel_axis) others.push_back(axis);
    }
    const Tensor is_shown = ops::expand_dims(mask, -1);
    const BatchShard shard = op_options.shard.value_or(InheritedShard::current());
    const auto total = [&](const Tensor& values) {
      return ops::all_reduce(ops::sum(ops::where(is_shown, values, 0), others, true), shard);
    };
    const Tensor count = total(ops::ones_like(x)) + count_margin;
    const Tensor mean = total(x) / count;
    const Tensor variance = total(ops::square(x - mean)) / count;
    const ops::Moments moments{ops::reshape(mean, {-1}), ops::reshape(variance, {-1})};
    return {ops::batch_norm(x, moments, gamma_, beta_, op_options), moments};
  }

  bool follows_batches() const { return trainable() && !state().has_fixed_statistics; }
  bool mixes_samples(bool training) const override { return training && follows_batches(); }

  Variable moving_mean_;
  Variable moving_variance_;
};

}  // namespace

void add_batch_normalization_layers(LayerTable& table) {
  add_builtin<BatchNormalizationImpl>(table, "BatchNormalization");
}

}  // namespace tarn
