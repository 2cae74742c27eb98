#include <tarn/layers/preprocessing.hpp>
#include <tarn/tape.hpp>

#include "layers/base/builtin.hpp"
#include "layers/config/arrays.hpp"

namespace tarn {
namespace {

/// A layer with options that may be arrays of any rank. Numbers holds them flat, so their shapes are kept here.
template <class Options>
class WithArrays : public PassesMask<Options> {
 public:
  using Builtin<Options>::initialize;

  void initialize(const LayerClass& layer_class, const Config& config) {
    Builtin<Options>::initialize(layer_class, config);
    for (const char* key : {"scale", "offset", "mean", "variance"}) {
      const Shape shape = in_context(key, [&] { return array_shape(config[key]); });
      if (shape.rank() > 1 && shape.size() > 0) shapes_[key] = shape;
    }
  }

  Config get_config() const override {
    Config config = Builtin<Options>::get_config();
    for (const auto& [key, shape] : shapes_) {
      Numbers flat;
      if (config.contains(key)) from_config(config[key], flat);
      if (flat.is_list) config.set(key, nested_lists(flat.values, shape));
    }
    return config;
  }

 protected:
  /// On the cpu, in float64.
  Tensor array(const std::string& key, const Numbers& numbers) const {
    const Shape flat = numbers.is_list ? Shape{std::ssize(numbers.values)} : Shape{};
    return Tensor(shapes_.contains(key) ? shapes_.at(key) : flat, numbers.values, Device::host());
  }

  Tensor array_like(const std::string& key, const Numbers& numbers, const Tensor& like) const {
    return array(key, numbers).to(like.dtype()).to(like.device());
  }

  /// Only of the arrays with several axes.
  std::map<std::string, Shape> shapes_;
};

class RescalingImpl final : public WithArrays<RescalingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("scale", o.scale);
    fields("offset", o.offset);
  }

  void validate() override {
    if (options_.scale.values.empty() || options_.offset.values.empty()) fail("scale and offset each need a value");
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    const Tensor scaled = x * array_like("scale", options_.scale, x);
    return options_.offset.values == std::vector{0.0} ? scaled : scaled + array_like("offset", options_.offset, x);
  }
};

class NormalizationImpl final : public WithArrays<NormalizationOptions> {
 public:
  void adapt(const Tensor& data) const {
    if (!mean_.defined()) fail("the mean and variance are fixed by its options");
    std::vector<int64_t> reduced;
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (!is_kept_[axis]) reduced.push_back(axis);
    }
    const Tensor x = data.to(dtype());
    mean_.assign(ops::mean(x, reduced));
    variance_.assign(ops::var(x, reduced));
  }

  /// Keras needs both statistics in one shape, with an axis for each kept axis.
  void rewrite_for_keras(Config& config) const override {
    const Options& o = options_;
    if (!state().built || (!o.mean.is_list && !o.variance.is_list)) return;
    config.set("mean", nested_lists(over_kept_axes(array("mean", o.mean)).to_vector<double>(), kept_));
    config.set("variance", nested_lists(over_kept_axes(array("variance", o.variance)).to_vector<double>(), kept_));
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
    if (options_.mean.values.empty() != options_.variance.values.empty()) {
      fail("give both mean and variance, or neither");
    }
  }

  void build(const Specs& inputs) override {
    const Shape& input = inputs[0].shape;
    // An earlier build may have failed half way.
    kept_ = {};
    broadcast_shape_ = {};
    is_kept_ = Axes(options_.axis).mask(input);
    for (int axis = 0; axis < input.rank(); ++axis) {
      broadcast_shape_.push_back(is_kept_[axis] ? known_size(input, axis) : 1);
      if (is_kept_[axis]) kept_.push_back(input[axis]);
    }
    if (!options_.mean.values.empty()) {
      // An array that fills the kept axes needs no shape of its own.
      std::erase_if(shapes_, [&](const auto& entry) { return entry.second.size() == kept_.size(); });
      return;
    }
    mean_ = add_weight({"mean", kept_, "zeros", false});
    variance_ = add_weight({"variance", kept_, "ones", false});
    add_weight({.name = "count", .initializer = "zeros", .trainable = false, .dtype = DType::int64});
  }

  /// An array fills the kept axes, or is broadcast over them.
  Tensor over_kept_axes(const Tensor& values) const {
    return values.size() == kept_.size() ? values : ops::broadcast_to(values, kept_);
  }

  Tensor statistic(const Variable& weight, const std::string& key, const Numbers& given, const Tensor& x) const {
    if (weight.defined()) return view_as(weight, broadcast_shape_);
    return view_as(over_kept_axes(array_like(key, given, x)), broadcast_shape_);
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Tensor x = input.to(dtype());
    const Tensor mean = statistic(mean_, "mean", options_.mean, x);
    const Tensor variance = statistic(variance_, "variance", options_.variance, x);
    constexpr double keras_epsilon = 1e-7;
    const Tensor deviation = ops::maximum(ops::sqrt(variance), keras_epsilon);
    return options_.invert ? mean + x * deviation : (x - mean) / deviation;
  }

  std::vector<bool> is_kept_;
  Shape kept_;             ///< The sizes of the axes that have statistics of their own.
  Shape broadcast_shape_;  ///< The same at the rank of the input, with 1 on the other axes.
  Variable mean_;
  Variable variance_;
};

}  // namespace

void adapt(const Layer& normalization, const Tensor& data) {
  const auto* impl = dynamic_cast<const NormalizationImpl*>(&normalization.impl());
  if (impl == nullptr) fail("{} cannot be adapted; only Normalization can", place_of(normalization));
  normalization.build(data.shape());
  const NoGradient no_gradient;
  in_context(place_of(normalization), [&] { impl->adapt(data); });
}

void add_scaling_layers(LayerTable& table) {
  add_builtin<RescalingImpl>(table, "Rescaling");
  add_builtin<NormalizationImpl>(table, "Normalization");
}

}  // namespace tarn
