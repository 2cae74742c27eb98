#include "autograd/ops/pool_ops.hpp"

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "backends/support/recycled.hpp"

namespace tarn {
namespace {

using ir::PoolMode;

/// The geometry of one call.
struct Windows : Recycled<PoolGeometry> {
  Windows(const PoolSpec& spec, const Shape& input) { spec.fill_geometry(input, **this); }
};

class PoolingOp : public LeadingAxesOp {
 public:
  explicit PoolingOp(ir::Pool pool) : pool_(std::move(pool)) {}

  ir::Kind kind() const override { return pool_; }

 protected:
  TensorSpec pooled(const TensorSpec& x) const { return {pool_.spec.output_shape(x.shape), float_type({x})}; }

  ir::Pool pool_;
};

/// An op from the pooled shape back to the input's. It keeps only the spatial sizes, so batch axes may be added.
class UnpoolingOp : public PoolingOp {
 public:
  UnpoolingOp(const ir::Pool& pool, const Shape& input)
      : PoolingOp(pool), sizes_(pool.spec.axes.spatial_sizes(input)) {}

  ir::Kind kind() const override { return ir::PoolGradient{pool_}; }
  Specs infer(const Specs& in) const override {
    return {{pool_.spec.axes.with_spatial(in[0].shape, sizes_), in[0].dtype}};
  }

 private:
  Shape sizes_;
};

/// (upstream, indices). It is a scatter that knows the windows, so a device can do it without atomics.
class MaxPoolGradient final : public UnpoolingOp {
 public:
  MaxPoolGradient(const PoolSpec& spec, const Shape& input) : UnpoolingOp({PoolMode::max, spec}, input) {}

  std::string_view name() const override { return "max_pool_gradient"; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.max_pool_gradient(*Windows(pool_.spec, out[0].shape()), in[0], in[1], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const SpatialAxes& axes = pool_.spec.axes;
    const Tensor taken = ops::take_along_axis(flatten_spatial(call.upstream[0], axes),
                                              flatten_spatial(call.inputs[1], axes), axes.flat_axis());
    return {view_as(taken, call.inputs[0].shape())};
  }
};

class MaxPool final : public PoolingOp {
 public:
  MaxPool(const PoolSpec& spec, bool with_indices) : PoolingOp({PoolMode::max, spec}), with_indices_(with_indices) {}

  std::string_view name() const override { return "max_pool"; }
  Specs infer(const Specs& in) const override {
    const TensorSpec values = pooled(in[0]);
    if (!with_indices_) return {values};
    if (pool_.spec.axes.spatial_sizes(in[0].shape).size() > std::numeric_limits<int32_t>::max()) {
      fail("the input of shape {} has more than 2^31 - 1 elements per channel, which is the limit for indices",
           in[0].shape);
    }
    return {values, {values.shape, DType::int32}};
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.max_pool(*Windows(pool_.spec, in[0].shape()), in[0], out[0], with_indices_ ? out[1] : Out());
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor indices = with_indices_ ? call.outputs[1] : pool_max(call.inputs[0], pool_.spec, true)[1];
    return {apply_op<MaxPoolGradient>({call.upstream[0], indices}, pool_.spec, call.inputs[0].shape())};
  }

 private:
  bool with_indices_;
};

class AveragePoolGradient final : public UnpoolingOp {
 public:
  AveragePoolGradient(const PoolSpec& spec, const Shape& input) : UnpoolingOp({PoolMode::average, spec}, input) {}

  std::string_view name() const override { return "average_pool_gradient"; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.average_pool_gradient(*Windows(pool_.spec, out[0].shape()), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override { return {pool_average(call.upstream[0], pool_.spec)}; }
};

class AveragePool final : public PoolingOp {
 public:
  explicit AveragePool(const PoolSpec& spec) : PoolingOp({PoolMode::average, spec}) {}

  std::string_view name() const override { return "average_pool"; }
  Specs infer(const Specs& in) const override { return {pooled(in[0])}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.average_pool(*Windows(pool_.spec, in[0].shape()), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    return {apply_op<AveragePoolGradient>(call.upstream, pool_.spec, call.inputs[0].shape())};
  }
};

/// |x|^exponent, with 0 for x = 0 and a finite gradient there.
Tensor magnitude_power(const Tensor& x, double exponent) {
  const Tensor is_zero = ops::equal(x, 0);
  return ops::where(is_zero, exponent == 0 ? 1 : 0, ops::power(ops::where(is_zero, 1, ops::abs(x)), exponent));
}

/// (upstream, x) -> sign(x) |x|^(p-1) spread(upstream y^(1-p)), where spread is the transpose of a window sum.
class LPPoolGradient final : public PoolingOp {
 public:
  LPPoolGradient(const PoolSpec& spec, double p) : PoolingOp({PoolMode::lp, spec, p}) {}

  std::string_view name() const override { return "lp_pool_gradient"; }
  ir::Kind kind() const override { return ir::PoolGradient{pool_}; }
  Specs infer(const Specs& in) const override { return {in[1]}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.lp_pool_gradient(*Windows(pool_.spec, in[1].shape()), pool_.power, in[1], in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    const Tensor& dy = call.inputs[0];
    const Tensor& x = call.inputs[1];
    const Tensor& g = call.upstream[0];
    const double p = pool_.power;
    const auto spread = [&](const Tensor& t) { return apply_op<AveragePoolGradient>({t}, pool_.spec, x.shape()); };
    const Tensor y = pool_lp(x, pool_.spec, p);
    const Tensor slope = ops::sign(x) * magnitude_power(x, p - 1);
    const Tensor window_weight = magnitude_power(y, 1 - p);
    const Tensor through_windows = pool_average(g * slope, pool_.spec);
    const Tensor direct = g * magnitude_power(x, p - 2) * spread(dy * window_weight);
    const Tensor through_norms = slope * spread(dy * through_windows * magnitude_power(y, 1 - 2 * p));
    return {through_windows * window_weight, (p - 1) * (direct - through_norms)};
  }
};

class LPPool final : public PoolingOp {
 public:
  LPPool(const PoolSpec& spec, double p) : PoolingOp({PoolMode::lp, spec, p}) {}

  std::string_view name() const override { return "lp_pool"; }
  Specs infer(const Specs& in) const override { return {pooled(in[0])}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.lp_pool(*Windows(pool_.spec, in[0].shape()), pool_.power, in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    return {apply_op<LPPoolGradient>({call.upstream[0], call.inputs[0]}, pool_.spec, pool_.power)};
  }
};

}  // namespace

Tensor flatten_spatial(const Tensor& x, SpatialAxes axes) {
  return view_as(x, axes.with_spatial(x.shape(), {axes.spatial_sizes(x.shape()).size()}));
}

PoolSpec sliding_spec(SpatialAxes axes, const std::vector<WindowAxis>& window_axes) {
  PoolSpec spec{axes, {}};
  for (const WindowAxis& window_axis : window_axes) {
    if (window_axis.mode == Padding::Mode::causal) {
      fail("padding 'causal' is for convolution; give [before, after] pairs");
    }
    spec.rules.push_back({.window_axis = window_axis});
  }
  return spec;
}

OpPtr make_op(const ir::Pool& pool, bool with_indices) {
  switch (pool.mode) {
    case PoolMode::max: return std::make_shared<MaxPool>(pool.spec, with_indices);
    case PoolMode::average: return std::make_shared<AveragePool>(pool.spec);
    case PoolMode::lp: return std::make_shared<LPPool>(pool.spec, pool.power);
  }
  fail_for_enumerator(pool.mode);
}

OpPtr make_op(const ir::PoolGradient& gradient, const Shape& input_shape) {
  const ir::Pool& pool = gradient.pool;
  switch (pool.mode) {
    case PoolMode::max: return std::make_shared<MaxPoolGradient>(pool.spec, input_shape);
    case PoolMode::average: return std::make_shared<AveragePoolGradient>(pool.spec, input_shape);
    case PoolMode::lp: return std::make_shared<LPPoolGradient>(pool.spec, pool.power);
  }
  fail_for_enumerator(pool.mode);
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
