// Sliding and adaptive pooling layers.

#include "layers/pooling/pooling_base.hpp"

namespace tarn {
namespace {

template <class Options>
void describe_window(Fields& fields, Options& o) {
  fields("pool_size", o.pool_size);
  fields("strides", o.strides);
  describe_padding(fields, o.padding);
  fields("data_format", o.data_format);
  fields.extension("ceil_mode", o.ceil_mode, false);
}

enum class Extreme { max, min };

class ExtremePooling final : public PoolingBase<MaxPoolOptions> {
 public:
  explicit ExtremePooling(Extreme extreme) : extreme_(extreme) {}

 private:
  bool is_max() const { return extreme_ == Extreme::max; }

  void describe(Fields& fields, Options& o) const override {
    describe_window(fields, o);
    const bool is_dilated = std::any_of(o.dilation_rate.values().begin(), o.dilation_rate.values().end(),
                                        [](int64_t rate) { return rate != 1; });
    if (fields.is_reading() || is_dilated) fields.extension("dilation_rate", o.dilation_rate, 1);
    fields.extension("return_indices", o.return_indices, false);
    if (!is_max()) fields.mark_as_extended();
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    const Tensor x = only_input(inputs);
    if (!options_.return_indices) return {(is_max() ? ops::max_pool : ops::min_pool)(x, options_)};
    return both_outputs((is_max() ? ops::max_pool_with_indices : ops::min_pool_with_indices)(x, options_));
  }

  Extreme extreme_;
};

class AveragePooling final : public PoolingBase<AveragePoolOptions> {
  void describe(Fields& fields, Options& o) const override {
    describe_window(fields, o);
    fields.extension("count_include_pad", o.count_include_pad, false);
    fields.extension("divisor_override", o.divisor_override, nullptr);
    fields.unsupported("dilation_rate", 1);
  }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return ops::average_pool(checked(x), options_);
  }
};

class LPPooling final : public PoolingBase<LPPoolOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("norm_type", o.norm_type);
    describe_window(fields, o);
    fields.unsupported("dilation_rate", 1);
    fields.mark_as_extended();
  }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return ops::lp_pool(checked(x), options_);
  }
};

class AdaptivePooling final : public PoolingBase<AdaptivePoolOptions> {
 public:
  explicit AdaptivePooling(PoolingMode mode) : mode_(mode) {}

 private:
  void describe(Fields& fields, Options& o) const override {
    if (!fields.is_reading()) o.output_size = o.output_size.expanded(spatial_rank(), "output_size");
    if (fields.config().contains("output_size") && fields.config()["output_size"].is_null()) {
      o.output_size = keep_size;
      fields.ignore({"output_size"});
    } else {
      fields.required("output_size", o.output_size);
    }
    fields("data_format", o.data_format);
    fields.extension("return_indices", o.return_indices, false);
    for (const int64_t size : o.output_size.values()) {
      if (size == keep_size) fields.mark_as_extended();
    }
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    const Tensor x = only_input(inputs);
    if (mode_ == PoolingMode::average) return {ops::adaptive_average_pool(x, options_)};
    if (options_.return_indices) return both_outputs(ops::adaptive_max_pool_with_indices(x, options_));
    return {ops::adaptive_max_pool(x, options_)};
  }

  PoolingMode mode_;
};

}  // namespace

void add_pooling_layers(LayerTable& table) {
  add_ranks<ExtremePooling>(table, "MaxPooling{}D", {1, 2, 3}, Extreme::max);
  add_ranks<ExtremePooling>(table, "MinPooling{}D", {1, 2, 3}, Extreme::min);
  add_ranks<AveragePooling>(table, "AveragePooling{}D", {1, 2, 3});
  add_ranks<LPPooling>(table, "LPPooling{}D", {1, 2, 3});
  add_ranks<AdaptivePooling>(table, "AdaptiveMaxPooling{}D", {1, 2, 3}, PoolingMode::max);
  add_ranks<AdaptivePooling>(table, "AdaptiveAveragePooling{}D", {1, 2, 3}, PoolingMode::average);
}

}  // namespace tarn
