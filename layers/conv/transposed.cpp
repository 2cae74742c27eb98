#include "layers/conv/conv_base.hpp"

namespace tarn {
namespace {

/// The input gradient of the convolution that maps this layer's output size back to its input size.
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
    std::vector<int64_t> extras;
    if (!options_.output_padding.empty()) extras = options_.output_padding.expanded(spatial_rank(), "output_padding");
    for (size_t axis = 0; axis < slides_.size(); ++axis) {
      const int64_t extent = slides_[axis].extent();
      const int64_t stride = slides_[axis].stride;
      if (!extras.empty() && (extras[axis] < 0 || extras[axis] >= stride)) {
        fail("output_padding must be from 0 to the stride less 1, got {} with stride {}", extras[axis], stride);
      }
      if (mode == Padding::Mode::valid) {
        crops_.push_back({0, extras.empty() ? std::min<int64_t>(extent - stride, 0) : -extras[axis]});
        continue;
      }
      const int64_t total = extras.empty() ? extent - stride : extent - extent % 2 - extras[axis];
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
      const WindowAxis& window_axis = slides_[axis];
      const Margins crop = crops_[axis];
      int64_t& size = output[axis + 1];
      if (size != unknown)
        size = checked_add(checked_multiply(size - 1, window_axis.stride), window_axis.extent()) - crop.before -
               crop.after;
      margins.push_back({crop.before, std::max<int64_t>(crop.after, 0)});
    }
    const Tensor y =
        ops::conv_input_gradient(x, kernel_, output, {options_.strides, margins, {}, options_.dilation_rate});
    return options_.activation(ops::move_axis(bias_.defined() ? y + bias_ : y, -1, channel_axis()));
  }

  /// What is cut from the full result on each axis; a negative `after` adds zeros.
  std::vector<Margins> crops_;
  Variable kernel_;
};

}  // namespace

void add_transposed_conv_layers(LayerTable& table) {
  add_ranks<ConvTransposeImpl>(table, "Conv{}DTranspose", {1, 2, 3});
}

}  // namespace tarn
