#include <tarn/layers/activations.hpp>

#include "layers/activations/softmax.hpp"
#include "layers/base/builtin.hpp"
#include "layers/base/masks.hpp"

namespace tarn {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

class ActivationImpl final : public PassesMask<ActivationOptions> {
  void describe(Fields& fields, Options& o) const override { fields("activation", o.activation); }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override { return options_.activation(x); }
};

class ReLUImpl final : public PassesMask<ReLUOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("max_value", o.max_value);
    fields("negative_slope", o.negative_slope);
    fields("threshold", o.threshold);
  }

  void validate() override {
    expect_within("max_value", options_.max_value.value_or(0), 0, infinity);
    expect_within("negative_slope", options_.negative_slope, 0, infinity);
    expect_within("threshold", options_.threshold, 0, infinity);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Options& o = options_;
    Tensor y = o.threshold == 0 ? ops::relu(x) : ops::where(ops::less_equal(x, o.threshold), 0, x);
    if (o.max_value) y = ops::where(ops::greater_equal(y, *o.max_value), *o.max_value, y);
    return o.negative_slope == 0 ? y : y - o.negative_slope * ops::relu(o.threshold - x);
  }
};

class LeakyReLUImpl final : public PassesMask<LeakyReLUOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.renamed("alpha", "negative_slope");
    fields("negative_slope", o.negative_slope);
  }
  void validate() override { expect_within("negative_slope", options_.negative_slope, 0, infinity); }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return ops::where(ops::less(x, 0), options_.negative_slope * x, x);
  }
};

class PReLUImpl final : public PassesMask<PReLUOptions> {
  void describe(Fields& fields, Options& o) const override {
    describe_weight(fields, "alpha", o.alpha_initializer, o.alpha_regularizer, o.alpha_constraint);
    fields("shared_axes", o.shared_axes);
  }

  void build(const Specs& inputs) override {
    const Options& o = options_;
    const std::vector<bool> is_shared = Axes(o.shared_axes.values()).mask(inputs[0].shape);
    Shape shape;
    for (int axis = 1; axis < inputs[0].shape.rank(); ++axis) {
      shape.push_back(is_shared[axis] ? 1 : known_size(inputs[0].shape, axis));
    }
    alpha_ = add_weight({"alpha", shape, o.alpha_initializer, true, o.alpha_regularizer, o.alpha_constraint});
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    return ops::relu(x) - alpha_ * ops::relu(-x);
  }

  Variable alpha_;
};

class ELUImpl final : public PassesMask<ELUOptions> {
  void describe(Fields& fields, Options& o) const override { fields("alpha", o.alpha); }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor y = unit_elu_(x);
    return options_.alpha == 1 ? y : ops::where(ops::greater(x, 0), y, options_.alpha * y);
  }

  ActivationFunction unit_elu_ = "elu";
};

class SoftmaxImpl final : public PassesMask<SoftmaxOptions> {
  void describe(Fields& fields, Options& o) const override { fields("axis", o.axis); }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor mask = mask_of(x);
    // A mask of whole steps hides no class, and only goes on.
    if (!mask.defined() || is_mask_of_rows(mask, x)) return softmax_over(x, options_.axis.values());
    constexpr double masked_logit = -1e9;
    return ops::where(mask, softmax_over(ops::where(mask, x, masked_logit), options_.axis.values()), 0);
  }
};

}  // namespace

void add_activation_layers(LayerTable& table) {
  add_builtin<LeakyReLUImpl>(table, "LeakyReLU");
  add_builtin<PReLUImpl>(table, "PReLU");
  add_builtin<ELUImpl>(table, "ELU");
  add_builtin<SoftmaxImpl>(table, "Softmax");
  add_builtin<ActivationImpl>(table, "Activation");
  add_builtin<ReLUImpl>(table, "ReLU");
}

}  // namespace tarn
