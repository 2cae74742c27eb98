// Global, fractional and pyramid pooling, unpooling, unfolding and folding.

#include "autograd/ops/indices.hpp"
#include "layers/base/random_layer.hpp"
#include "layers/pooling/pooling_base.hpp"

namespace tarn {
namespace {

class GlobalPooling final : public PoolingBase<GlobalPoolOptions> {
 public:
  explicit GlobalPooling(PoolingMode mode) : mode_(mode) {}

 private:
  void describe(Fields& fields, Options& o) const override {
    fields("data_format", o.data_format);
    fields("keepdims", o.keepdims);
  }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    if (mode_ == PoolingMode::max) return ops::global_max_pool(checked(x), options_);
    const Tensor mask = mask_of(x);
    if (mask.defined() && mask_use() == MaskUse::own) return masked_mean(checked(x), mask);
    return ops::global_average_pool(checked(x), options_);
  }

  /// Keras's other global pooling layers ignore masks.
  MaskUse mask_use() const override {
    return mode_ == PoolingMode::average && spatial_rank() == 1 ? MaskUse::own : MaskUse::dropped;
  }

  /// A sample that is all padding gives 0, where Keras gives NaN.
  Tensor masked_mean(const Tensor& x, const Tensor& mask) const {
    const int steps_axis = options_.data_format.channels_first() ? 2 : 1;
    expect_shape("the mask", mask.shape(), {x.shape()[0], x.shape()[steps_axis]});
    const Tensor is_shown = ops::expand_dims(mask, 3 - steps_axis);
    const Tensor count = ops::sum(is_shown.to(dtype()), steps_axis, options_.keepdims);
    return ops::sum(ops::where(is_shown, x, 0), steps_axis, options_.keepdims) / ops::maximum(count, 1);
  }

  PoolingMode mode_;
};

class FractionalPooling final : public PoolingBase<FractionalPoolOptions, RandomLayer> {
  void describe(Fields& fields, Options& o) const override {
    fields("pool_size", o.pool_size);
    fields("output_size", o.output_size);
    fields("output_ratio", o.output_ratio);
    fields("data_format", o.data_format);
    fields("seed", o.seed);
    fields("return_indices", o.return_indices);
    fields.mark_as_extended();
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    const Tensor x = only_input(inputs);
    const Tensor offsets = call.training ? uniform({x.shape()[0], spatial_rank()}, call) : Tensor();
    Options options = options_;
    options.seed.reset();
    if (!options.return_indices) return {ops::fractional_max_pool(x, options, offsets)};
    return both_outputs(ops::fractional_max_pool_with_indices(x, options, offsets));
  }
};

class PyramidPooling final : public PoolingBase<PyramidPoolOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("levels", o.levels);
    fields("mode", o.mode);
    fields("data_format", o.data_format);
    fields.mark_as_extended();
  }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return ops::spatial_pyramid_pool(checked(x), options_);
  }
};

class Unpooling final : public PoolingBase<UnpoolOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("pool_size", o.pool_size);
    fields("strides", o.strides);
    fields("padding", o.padding);
    fields("data_format", o.data_format);
    fields("output_size", o.output_size);
    fields.mark_as_extended();
  }

  Tensors probe_inputs(const Shape& shape) const override { return Tensors(2, TensorData::placeholder({shape})); }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    if (inputs.size() != 2) fail("expected two inputs, values and indices, got {}", inputs.size());
    return {ops::max_unpool(checked(inputs[0]), as_indices(inputs[1]), options_)};
  }
};

template <class Options>
void describe_patches(Fields& fields, Options& o) {
  fields.required("kernel_size", o.kernel_size);
  fields("dilation", o.dilation);
  fields("padding", o.padding);
  fields("stride", o.stride);
  fields("data_format", o.data_format);
  fields.mark_as_extended();
}

class Unfolding final : public PoolingBase<UnfoldOptions> {
  void describe(Fields& fields, Options& o) const override { describe_patches(fields, o); }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    return ops::unfold(checked(x), options_);
  }
};

class Folding final : public PoolingBase<FoldOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("output_size", o.output_size);
    describe_patches(fields, o);
  }
  Tensors probe_inputs(const Shape& shape) const override { return {TensorData::placeholder({shape.slice(0, 3)})}; }
  Tensor forward(const Tensor& x, const CallOptions& /*options*/) const override {
    if (x.rank() != 3) fail("the input has shape {}; expected 3 axes, as unfolding gives", x.shape());
    return ops::fold(x.to(dtype()), options_);
  }
};

}  // namespace

void add_derived_pooling_layers(LayerTable& table) {
  add_ranks<GlobalPooling>(table, "GlobalMaxPooling{}D", {1, 2, 3}, PoolingMode::max);
  add_ranks<GlobalPooling>(table, "GlobalAveragePooling{}D", {1, 2, 3}, PoolingMode::average);
  add_ranks<FractionalPooling>(table, "FractionalMaxPooling{}D", {1, 2, 3});
  add_ranks<PyramidPooling>(table, "SpatialPyramidPooling{}D", {1, 2, 3});
  add_ranks<Unpooling>(table, "MaxUnpooling{}D", {1, 2, 3});
  add_ranks<Unfolding>(table, "Unfold{}D", {1, 2, 3});
  add_ranks<Folding>(table, "Fold{}D", {1, 2, 3});
}

}  // namespace tarn
