#include <tarn/layers/activations.hpp>

#include "layers/builtin.hpp"

namespace tarn {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

class ActivationImpl final : public Builtin<ActivationOptions> {
  void describe(Fields& fields, Options& o) const override { fields("activation", o.activation); }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override { return options_.activation(x); }
};

class ReLUImpl final : public Builtin<ReLUOptions> {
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

}  // namespace

void add_activation_layers(LayerTable& table) {
  add_builtin<ActivationImpl>(table, "Activation");
  add_builtin<ReLUImpl>(table, "ReLU");
}

}  // namespace tarn
