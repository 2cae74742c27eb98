// Layers that scale each sample by its length, and leave its mean in it.

#include <tarn/layers/regularization.hpp>

#include "layers/base/builtin.hpp"
#include "layers/normalization/unit_length.hpp"

namespace tarn {
namespace {

void check_batch_axis_is_kept(const Sizes& axes, const Shape& input) {
  if (axes.empty()) fail("axis is required");
  if (Axes(axes.values()).mask(input).at(0)) fail("axis must not be the batch axis");
}

class RMSNormalizationImpl final : public Builtin<RMSNormalizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("axis", o.axis);
    fields("epsilon", o.epsilon);
  }

  void validate() override { expect_within("epsilon", options_.epsilon, 0, std::numeric_limits<double>::infinity()); }

  void build(const Specs& inputs) override {
    const Shape& input = inputs[0].shape;
    check_batch_axis_is_kept(options_.axis, input);
    const std::vector<bool> is_normalized = Axes(options_.axis.values()).mask(input);
    Shape sizes;
    scale_shape_ = {};
    for (int axis = 0; axis < input.rank(); ++axis) {
      scale_shape_.push_back(is_normalized[axis] ? known_size(input, axis) : 1);
      if (is_normalized[axis]) sizes.push_back(input[axis]);
    }
    is_along_last_axis_ = sizes.rank() == 1 && is_normalized.back();
    scale_ = add_weight({"scale", sizes, "ones"});
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    if (is_along_last_axis_) return ops::rms_norm(x, scale_, options_.epsilon);
    const Tensor mean_square = ops::mean(ops::square(x), options_.axis.values(), true);
    return x * ops::rsqrt(mean_square + options_.epsilon) * view_as(scale_, scale_shape_);
  }

  Variable scale_;
  Shape scale_shape_;  ///< With the rank of the input.
  bool is_along_last_axis_ = false;
};

class UnitNormalizationImpl final : public PassesMask<UnitNormalizationOptions> {
  void describe(Fields& fields, Options& o) const override { fields("axis", o.axis); }
  void build(const Specs& inputs) override { check_batch_axis_is_kept(options_.axis, inputs[0].shape); }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    constexpr double least_norm = 1e-12;
    return with_unit_length(x.to(dtype()), options_.axis.values(), least_norm);
  }
};

}  // namespace

void add_length_normalization_layers(LayerTable& table) {
  add_builtin<RMSNormalizationImpl>(table, "RMSNormalization");
  add_builtin<UnitNormalizationImpl>(table, "UnitNormalization");
}

}  // namespace tarn
