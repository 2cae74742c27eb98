#include "autograd/ops/pool_ops.hpp"

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/common.hpp"
#include "autograd/ops/forms.hpp"

namespace tarn {
namespace {

class PoolingOp : public LeadingAxesOp, public form::Pool {
 public:
  explicit PoolingOp(const Pool& pool) : Pool(pool) {}

 protected:
  TensorSpec pooled(const TensorSpec& x) const { return {spec.output_shape(x.shape), float_type({x})}; }
};

/// An op from the pooled shape back to the input's. It keeps only the spatial sizes, so batch axes may be added.
class UnpoolingOp : public PoolingOp {
 public:
  UnpoolingOp(Kind own, const PoolSpec& given, const Shape& input)
      : PoolingOp({own, true, given}), sizes_(spec.axes.spatial_sizes(input)) {}

  Specs infer(const Specs& in) const override { return {{spec.axes.with_spatial(in[0].shape, sizes_), in[0].dtype}}; }

 private:
  Shape sizes_;
};

/// (upstream, indices). It is a scatter that knows the windows, so a device can do it without atomics.
class MaxPoolGradient final : public UnpoolingOp {
 public:
  MaxPoolGradient(const PoolSpec& given, const Shape& input) : UnpoolingOp(max, given, input) {}

  std::string_view name() const override { return "max_pool_gradient"; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.max_pool_gradient(spec.geometry(out[0].shape()), in[0], in[1], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const SpatialAxes& axes = spec.axes;
    const Tensor taken =
        ops::take_along_axis(axes.flattened(call.upstream[0]), axes.flattened(call.inputs[1]), axes.flat_axis());
    return {view_as(taken, call.inputs[0].shape())};
  }
};

class MaxPool final : public PoolingOp {
 public:
  MaxPool(const PoolSpec& given, bool with_indices) : PoolingOp({max, false, given}), with_indices_(with_indices) {}

  std::string_view name() const override { return "max_pool"; }
  Specs infer(const Specs& in) const override {
    const TensorSpec values = pooled(in[0]);
    if (!with_indices_) return {values};
    if (spec.axes.spatial_sizes(in[0].shape).size() > std::numeric_limits<int32_t>::max()) {
      fail("the input of shape {} has more than 2^31 - 1 cells per channel, which is the limit for indices",
           in[0].shape);
    }
    return {values, {values.shape, DType::int32}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.max_pool(spec.geometry(in[0].shape()), in[0], out[0], with_indices_ ? out[1] : Out());
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor indices = with_indices_ ? call.outputs[1] : pool_max(call.inputs[0], spec, true)[1];
    return {apply_op<MaxPoolGradient>({call.upstream[0], indices}, spec, call.inputs[0].shape())};
  }

 private:
  bool with_indices_;
};

class AveragePoolGradient final : public UnpoolingOp {
 public:
  AveragePoolGradient(const PoolSpec& given, const Shape& input) : UnpoolingOp(average, given, input) {}

  std::string_view name() const override { return "average_pool_gradient"; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.average_pool_gradient(spec.geometry(out[0].shape()), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override { return {pool_average(call.upstream[0], spec)}; }
};

class AveragePool final : public PoolingOp {
 public:
  explicit AveragePool(const PoolSpec& given) : PoolingOp({average, false, given}) {}

  std::string_view name() const override { return "average_pool"; }
  Specs infer(const Specs& in) const override { return {pooled(in[0])}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.average_pool(spec.geometry(in[0].shape()), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    return {apply_op<AveragePoolGradient>(call.upstream, spec, call.inputs[0].shape())};
  }
};

/// |x|^exponent, with 0 for x = 0 and a finite gradient there.
Tensor magnitude_power(const Tensor& x, double exponent) {
  const Tensor is_zero = ops::equal(x, 0);
  return ops::where(is_zero, exponent == 0 ? 1 : 0, ops::power(ops::where(is_zero, 1, ops::abs(x)), exponent));
}

/// (x, upstream) -> sign(x) |x|^(p-1) spread(upstream y^(1-p)), where spread is the transpose of a window sum.
class LPPoolGradient final : public PoolingOp {
 public:
  LPPoolGradient(const PoolSpec& given, double p) : PoolingOp({lp, true, given, p}) {}

  std::string_view name() const override { return "lp_pool_gradient"; }
  Specs infer(const Specs& in) const override { return {in[0]}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.lp_pool_gradient(spec.geometry(in[0].shape()), power, in[0], in[1], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& x = call.inputs[0];
    const Tensor& dy = call.inputs[1];
    const Tensor& g = call.upstream[0];
    const double p = power;
    const auto spread = [&](const Tensor& t) { return apply_op<AveragePoolGradient>({t}, spec, x.shape()); };
    const Tensor y = pool_lp(x, spec, p);
    const Tensor slope = ops::sign(x) * magnitude_power(x, p - 1);
    const Tensor window_weight = magnitude_power(y, 1 - p);
    const Tensor through_windows = pool_average(g * slope, spec);
    const Tensor direct = g * magnitude_power(x, p - 2) * spread(dy * window_weight);
    const Tensor through_norms = slope * spread(dy * through_windows * magnitude_power(y, 1 - 2 * p));
    return {(p - 1) * (direct - through_norms), through_windows * window_weight};
  }
};

class LPPool final : public PoolingOp {
 public:
  LPPool(const PoolSpec& given, double p) : PoolingOp({lp, false, given, p}) {}

  std::string_view name() const override { return "lp_pool"; }
  Specs infer(const Specs& in) const override { return {pooled(in[0])}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.lp_pool(spec.geometry(in[0].shape()), power, in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    return {apply_op<LPPoolGradient>({call.inputs[0], call.upstream[0]}, spec, power)};
  }
};

}  // namespace

SpatialAxes SpatialAxes::of(const Shape& x, const DataFormat& format, int spatial_rank,
                            std::initializer_list<int> listed) {
  int rank = spatial_rank;
  for (const int count : listed) rank = rank != 0 ? rank : count;
  if (rank == 0 && (x.rank() < 3 || x.rank() > 5)) {
    fail("the input has shape {}; expected a batch axis, 1 to 3 spatial axes and channels, or a spatial_rank", x);
  }
  if (rank == 0) rank = x.rank() - 2;
  if (rank < 1 || rank > 3) fail("expected 1 to 3 spatial axes, got {}", rank);
  if (x.rank() <= rank) fail("the input has shape {}; expected at least {} spatial axes and channels", x, rank);
  return {rank, format.channels_first()};
}

Shape SpatialAxes::with_spatial(const Shape& x, const Shape& sizes) const {
  const Shape channels{x[channel()]};
  return join(batch_sizes(x), channels_first ? join(channels, sizes) : join(sizes, channels));
}

Tensor SpatialAxes::flattened(const Tensor& x) const {
  return view_as(x, with_spatial(x.shape(), {spatial_sizes(x.shape()).size()}));
}

Shape PoolSpec::output_shape(const Shape& input) const {
  Shape output = input;
  for (int axis = 0; axis < axes.rank; ++axis) {
    int64_t& size = output[axes.spatial(axis)];
    size = at_place([&] { return fmt::format("spatial axis {} of {}", axis, input); },
                    [&] { return rules[axis].output_size(size); });
  }
  return output;
}

PoolGeometry PoolSpec::geometry(const Shape& input) const {
  PoolGeometry result{axes.batch_sizes(input).size(), input[axes.channel()]};
  if (axes.channels_first) result.batch *= std::exchange(result.channels, 1);
  for (int axis = 0; axis < axes.rank; ++axis) {
    result.axes[3 - axes.rank + axis] = rules[axis].table(input[axes.spatial(axis)]);
  }
  return result;
}

PoolSpec sliding_spec(SpatialAxes axes, const std::vector<Slide>& slides) {
  PoolSpec spec{axes, {}};
  for (const Slide& slide : slides) {
    if (slide.mode == Padding::Mode::causal) fail("padding 'causal' is for convolution; give [before, after] pairs");
    spec.rules.push_back({.slide = slide});
  }
  return spec;
}

OpPtr pool_op(const form::Pool& pool, bool with_indices, const Shape& input_shape) {
  if (pool.kind == form::Pool::lp && pool.is_gradient) return std::make_shared<LPPoolGradient>(pool.spec, pool.power);
  if (pool.kind == form::Pool::lp) return std::make_shared<LPPool>(pool.spec, pool.power);
  if (pool.kind == form::Pool::max && pool.is_gradient)
    return std::make_shared<MaxPoolGradient>(pool.spec, input_shape);
  if (pool.kind == form::Pool::max) return std::make_shared<MaxPool>(pool.spec, with_indices);
  if (pool.is_gradient) return std::make_shared<AveragePoolGradient>(pool.spec, input_shape);
  return std::make_shared<AveragePool>(pool.spec);
}

Tensors pool_max(const Tensor& x, const PoolSpec& spec, bool with_indices) {
  return tarn::apply(std::make_shared<MaxPool>(spec, with_indices), {as_float(x)});
}

Tensor pool_max(const Tensor& x, const PoolSpec& spec) { return pool_max(x, spec, is_recording())[0]; }
Tensor pool_average(const Tensor& x, const PoolSpec& spec) { return apply_op<AveragePool>({as_float(x)}, spec); }

Tensor pool_lp(const Tensor& x, const PoolSpec& spec, double power) {
  PoolSpec sums = spec;
  for (WindowRule& rule : sums.rules) rule.fixed_divisor = 1;
  return apply_op<LPPool>({as_float(x)}, sums, power);
}

}  // namespace tarn
