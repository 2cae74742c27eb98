#include "layers/conv/conv_base.hpp"

namespace tarn {
namespace {

/// The input gradient of the convolution that maps this layer's output size back to its input size.
///
/// n inputs spread to (n - 1) * stride + extent outputs, which the padding then crops. 4 inputs with a kernel of 3 and
/// stride 2 spread to 9. "valid" keeps them all, and "same" crops 0 before and 1 after, which leaves 4 * 2.
class ConvTransposeImpl final : public ConvBase<ConvTransposeOptions> {
  void describe(Fields& fields, Options& o) const override {
    ConvBase::describe(fields, o);
    fields.rare("output_padding", o.output_padding, nullptr);
    describe_weight(fields, "kernel", o.kernel_initializer, o.kernel_regularizer, o.kernel_constraint);
    fields.unsupported("groups", 1);
  }

  void validate() override {
    ConvBase::validate();
    const Padding::Mode mode = options_.padding.mode();
    if (mode != Padding::Mode::valid && mode != Padding::Mode::same) fail("padding must be 'valid' or 'same'");
    std::vector<int64_t> output_padding;
    if (!options_.output_padding.empty())
      output_padding = options_.output_padding.expanded(spatial_rank(), "output_padding");
    for (size_t axis = 0; axis < window_axes_.size(); ++axis) {
      const int64_t extent = window_axes_[axis].extent();
      const int64_t stride = window_axes_[axis].stride;
      if (!output_padding.empty() && (output_padding[axis] < 0 || output_padding[axis] >= stride)) {
        fail("output_padding must be from 0 to the stride less 1, got {} with stride {}", output_padding[axis], stride);
      }
      if (mode == Padding::Mode::valid) {
        crops_.push_back({0, output_padding.empty() ? std::min<int64_t>(extent - stride, 0) : -output_padding[axis]});
        continue;
      }
      const int64_t total = output_padding.empty() ? extent - stride : extent - extent % 2 - output_padding[axis];
      const int64_t before = std::max<int64_t>(total, 0) / 2;
      crops_.push_back({before, total - before});
    }
  }

  void build(const Specs& inputs) override {
    const Options& o = options_;
    kernel_ = add_weight({"kernel", kernel_shape(o.filters, input_channels(inputs)), o.kernel_initializer, true,
                          o.kernel_regularizer, o.kernel_constraint});
    add_bias(o.filters);
  }

  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    expect_spatial(input.shape());
    const Tensor x = ops::move_axis(input.to(dtype()), channel_axis(), -1);
    Shape output = x.shape().with(-1, options_.filters);
    std::vector<Margins> margins;
    for (int axis = 0; axis < spatial_rank(); ++axis) {
      const WindowAxis& window_axis = window_axes_[axis];
      const Margins crop = crops_[axis];
      int64_t& size = output[axis + 1];
      if (size != unknown) {
        size = checked_add(checked_multiply(size - 1, window_axis.stride), window_axis.extent()) - crop.before -
               crop.after;
      }
      margins.push_back({crop.before, std::max<int64_t>(crop.after, 0)});
    }
    const Tensor y =
        ops::conv_input_gradient(x, kernel_, output, {options_.strides, margins, {}, options_.dilation_rate});
    return options_.activation(ops::move_axis(bias_.defined() ? y + bias_ : y, -1, channel_axis()));
  }

  /// What is cropped from the full result on each axis; a negative `after` adds zeros.
  std::vector<Margins> crops_;
  Variable kernel_;
};

}  // namespace

void add_transposed_conv_layers(LayerTable& table) {
  add_ranks<ConvTransposeImpl>(table, "Conv{}DTranspose", {1, 2, 3});
}

}  // namespace tarn
