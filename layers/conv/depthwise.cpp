#include "layers/conv/conv_base.hpp"

namespace tarn {
namespace {

template <class Options>
class DepthwiseBase : public ConvBase<Options> {
 protected:
  void describe(Fields& fields, Options& o) const override {
    ConvBase<Options>::describe(fields, o);
    fields("depth_multiplier", o.depth_multiplier);
    describe_weight(fields, "depthwise", o.depthwise_initializer, o.depthwise_regularizer, o.depthwise_constraint);
    // Keras 2 saves these from its base class, and uses none.
    fields.ignore({"groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint"});
  }

  void validate() override {
    ConvBase<Options>::validate();
    this->expect_positive("depth_multiplier", this->options_.depth_multiplier);
  }

  /// Returns the number of channels that the depthwise convolution gives.
  int64_t add_depthwise_kernel(const Specs& inputs) {
    const Options& o = this->options_;
    const int64_t channels = this->input_channels(inputs);
    depthwise_ = this->add_weight({"depthwise_kernel", this->kernel_shape(channels, o.depth_multiplier),
                                   o.depthwise_initializer, true, o.depthwise_regularizer, o.depthwise_constraint});
    return channels * o.depth_multiplier;
  }

  /// The kernel of a convolution with one group per channel. (taps..., channels, multiplier) is already in the order of
  /// (taps..., 1, channels * multiplier).
  Tensor grouped_kernel() const {
    return view_as(depthwise_, this->kernel_shape(1, groups() * depthwise_.shape()[-1]));
  }
  int64_t groups() const { return depthwise_.shape()[-2]; }

 private:
  Variable depthwise_;
};

class DepthwiseImpl final : public DepthwiseBase<DepthwiseConvOptions> {
  void validate() override {
    DepthwiseBase::validate();
    if (options_.padding.mode() == Padding::Mode::causal) {
      fail("padding 'causal' is not supported; give [before, after] pairs");
    }
  }

  void build(const Specs& inputs) override {
    const int64_t output_channels = add_depthwise_kernel(inputs);
    add_bias(output_channels);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return convolve(x, grouped_kernel(), window(groups()));
  }
};

class SeparableImpl final : public DepthwiseBase<SeparableConvOptions> {
  void describe(Fields& fields, Options& o) const override {
    DepthwiseBase::describe(fields, o);
    describe_weight(fields, "pointwise", o.pointwise_initializer, o.pointwise_regularizer, o.pointwise_constraint);
    if (o.padding.mode() == Padding::Mode::causal) fields.mark_as_extended();  // Only Keras 2 has it.
  }

  void build(const Specs& inputs) override {
    const Options& o = options_;
    const int64_t depthwise_channels = add_depthwise_kernel(inputs);
    const Shape shape = join(std::vector<int64_t>(spatial_rank(), 1), {depthwise_channels, o.filters});
    pointwise_ = add_weight(
        {"pointwise_kernel", shape, o.pointwise_initializer, true, o.pointwise_regularizer, o.pointwise_constraint});
    add_bias(o.filters);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    expect_spatial(x.shape());
    return convolve(ops::conv(x, grouped_kernel(), window(groups())), pointwise_,
                    {.data_format = options_.data_format});
  }

  Variable pointwise_;
};

}  // namespace

void add_depthwise_conv_layers(LayerTable& table) {
  add_ranks<DepthwiseImpl>(table, "DepthwiseConv{}D", {1, 2});
  add_ranks<SeparableImpl>(table, "SeparableConv{}D", {1, 2});
}

}  // namespace tarn
