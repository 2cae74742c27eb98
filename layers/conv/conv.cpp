#include "layers/conv/conv_base.hpp"

namespace tarn {
namespace {

class ConvImpl final : public ConvBase<ConvOptions> {
  void describe(Fields& fields, Options& o) const override {
    ConvBase::describe(fields, o);
    fields("groups", o.groups);
    describe_weight(fields, "kernel", o.kernel_initializer, o.kernel_regularizer, o.kernel_constraint);
    fields.ignore({"lora_alpha"});
    fields.unsupported("lora_rank", nullptr);
  }

  void validate() override {
    ConvBase::validate();
    expect_positive("groups", options_.groups);
    if (options_.filters % options_.groups != 0) {
      fail("{} filters do not divide into {} groups", options_.filters, options_.groups);
    }
  }

  void build(const Specs& inputs) override {
    const Options& o = options_;
    const int64_t channels = input_channels(inputs);
    if (channels % o.groups != 0) fail("the input's {} channels do not divide into {} groups", channels, o.groups);
    kernel_ = add_weight({"kernel", kernel_shape(channels / o.groups, o.filters), o.kernel_initializer, true,
                          o.kernel_regularizer, o.kernel_constraint});
    add_bias(o.filters);
  }

  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return convolve(x, kernel_, window(options_.groups));
  }

  Variable kernel_;
};

}  // namespace

void add_conv_layers(LayerTable& table) { add_ranks<ConvImpl>(table, "Conv{}D", {1, 2, 3}); }

}  // namespace tarn
