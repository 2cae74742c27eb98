#include <tarn/layers/preprocessing.hpp>
#include <tarn/tape.hpp>

#include "layers/builtin.hpp"

namespace tarn {
namespace {

Tensor as_tensor(const Numbers& numbers, const Tensor& like) {
  const Shape shape = numbers.is_list ? Shape{std::ssize(numbers.values)} : Shape{};
  return Tensor(shape, numbers.values, "cpu").to(like.dtype()).to(like.device());
}

class RescalingImpl final : public Builtin<RescalingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("scale", o.scale);
    fields("offset", o.offset);
  }

  void validate() override {
    if (options_.scale.values.empty() || options_.offset.values.empty()) fail("scale and offset each need a value");
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    const Tensor scaled = x * as_tensor(options_.scale, x);
    return options_.offset.values == std::vector{0.0} ? scaled : scaled + as_tensor(options_.offset, x);
  }
};

class NormalizationImpl final : public Builtin<NormalizationOptions> {
 public:
  void adapt(const Tensor& data) const {
    if (!mean_.defined()) fail("its mean and variance are fixed by its options");
    std::vector<int64_t> reduced;
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (!is_kept_[axis]) reduced.push_back(axis);
    }
    const Tensor x = data.to(dtype());
    mean_.assign(ops::mean(x, reduced));
    variance_.assign(ops::var(x, reduced));
  }

 private:
  void describe(Fields& fields, Options& o) const override {
    if (fields.config().contains("axis")) o.axis.clear();  // Null means no axis.
    fields("axis", o.axis);
    fields("mean", o.mean);
    fields("variance", o.variance);
    fields("invert", o.invert);
  }

  void validate() override {
    if (options_.mean.values.empty() != options_.variance.values.empty())
      fail("give both mean and variance, or neither");
  }

  void build(const Specs& inputs) override {
    const Shape& input = inputs[0].shape;
    spread_ = kept_ = {};  // An earlier build may have failed half way.
    is_kept_ = Axes(options_.axis).mask(input);
    for (int axis = 0; axis < input.rank(); ++axis) {
      spread_.push_back(is_kept_[axis] ? known_size(input, axis) : 1);
      if (is_kept_[axis]) kept_.push_back(input[axis]);
    }
    if (!options_.mean.values.empty()) return;
    mean_ = add_weight({"mean", kept_, "zeros", false});
    variance_ = add_weight({"variance", kept_, "ones", false});
    add_weight({.name = "count", .initializer = "zeros", .trainable = false, .dtype = DType::int64});
  }

  /// A list covers the last of the kept axes, or all of them.
  Tensor statistic(const Variable& weight, const Numbers& given, const Tensor& x) const {
    if (weight.defined()) return view_as(weight, spread_);
    const Tensor values = as_tensor(given, x);
    return view_as(values.size() == kept_.size() ? values : ops::broadcast_to(values, kept_), spread_);
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    const Tensor mean = statistic(mean_, options_.mean, x);
    const Tensor deviation = ops::maximum(ops::sqrt(statistic(variance_, options_.variance, x)), 1e-7);
    return options_.invert ? mean + x * deviation : (x - mean) / deviation;
  }

  std::vector<bool> is_kept_;
  Shape kept_;
  Shape spread_;
  Variable mean_;
  Variable variance_;
};

}  // namespace

void adapt(const Layer& normalization, const Tensor& data) {
  const auto* impl = dynamic_cast<const NormalizationImpl*>(&normalization.impl());
  if (impl == nullptr) fail("{} cannot be adapted; only Normalization can", place_of(normalization));
  normalization.build(data.shape());
  const NoGradient no_gradient;
  at_place(place_of(normalization), [&] { impl->adapt(data); });
}

void add_scaling_layers(LayerTable& table) {
  add_builtin<RescalingImpl>(table, "Rescaling");
  add_builtin<NormalizationImpl>(table, "Normalization");
}

}  // namespace tarn
