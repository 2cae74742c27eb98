#pragma once

#include <tarn/ir/windows.hpp>
#include <tarn/layers/conv.hpp>

#include "autograd/ops/conv.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {

/// The window, bias and activation that all convolution layers have.
template <class Options>
class ConvBase : public Builtin<Options> {
 protected:
  using Builtin<Options>::options_;

  void describe(Fields& fields, Options& o) const override {
    if constexpr (requires { o.filters; }) fields.required("filters", o.filters);
    fields.required("kernel_size", o.kernel_size);
    fields("strides", o.strides);
    describe_padding(fields, o.padding);
    fields("data_format", o.data_format);
    fields("dilation_rate", o.dilation_rate);
    fields("activation", o.activation);
    fields("use_bias", o.use_bias);
    describe_weight(fields, "bias", o.bias_initializer, o.bias_regularizer, o.bias_constraint);
  }

  void validate() override {
    const Options& o = options_;
    if constexpr (requires { o.filters; }) this->expect_positive("filters", o.filters);
    window_axes_ = make_window_axes(this->spatial_rank(), "kernel_size", o.kernel_size,
                                    o.strides.empty() ? 1 : o.strides, o.dilation_rate, o.padding);
    if (o.padding.mode() == Padding::Mode::causal && this->spatial_rank() != 1) fail("padding 'causal' is only for 1D");
    for (const WindowAxis& window_axis : window_axes_) {
      for (const WindowAxis& other : window_axes_) {
        if (window_axis.stride > 1 && other.dilation > 1) fail("strides and dilation_rate cannot both be above 1");
      }
    }
  }

  int channel_axis() const { return options_.data_format.channels_first() ? 1 : -1; }

  int64_t input_channels(const Specs& inputs) const {
    this->expect_spatial(inputs[0].shape);
    return this->known_size(inputs[0].shape, channel_axis());
  }

  Shape kernel_shape(int64_t rows, int64_t columns) const {
    return join(options_.kernel_size.expanded(this->spatial_rank(), "kernel_size"), {rows, columns});
  }

  void add_bias(int64_t size) {
    const Options& o = options_;
    if (o.use_bias) {
      bias_ = this->add_weight({"bias", {size}, o.bias_initializer, true, o.bias_regularizer, o.bias_constraint});
    }
  }

  ops::ConvolutionOptions window(int64_t groups) const {
    return {options_.strides, options_.padding, options_.data_format, options_.dilation_rate, groups};
  }

  /// With the bias and the activation.
  Tensor convolve(const Tensor& x, const Tensor& kernel, const ops::ConvolutionOptions& op_options) const {
    this->expect_spatial(x.shape());
    const bool is_relu = options_.activation.name() == "relu";
    const Tensor y = conv_with_bias(x, kernel, bias_, is_relu, op_options);
    return is_relu ? y : options_.activation(y);
  }

  std::vector<WindowAxis> window_axes_;
  Variable bias_;
};

}  // namespace tarn
