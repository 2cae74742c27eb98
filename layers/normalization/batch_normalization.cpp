#include <tarn/tape.hpp>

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
    if (!call.training || !trainable() || x.size() == 0) {
      return ops::batch_norm(x, {moving_mean_, moving_variance_}, gamma_, beta_, op_options);
    }
    const ops::BatchNormResult result = ops::batch_norm_training(x, gamma_, beta_, op_options);
    const NoGradient no_gradient;
    const double momentum = options_.momentum;
    moving_mean_.assign(moving_mean_ * momentum + result.moments.mean * (1 - momentum));
    moving_variance_.assign(moving_variance_ * momentum + result.moments.variance * (1 - momentum));
    return result.output;
  }

  Variable moving_mean_;
  Variable moving_variance_;
};

}  // namespace

void add_batch_normalization_layers(LayerTable& table) {
  add_builtin<BatchNormalizationImpl>(table, "BatchNormalization");
}

}  // namespace tarn
