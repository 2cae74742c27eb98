// Sliding and adaptive pooling: from options to a PoolSpec.

#include <cmath>

#include "autograd/ops/common.hpp"
#include "autograd/ops/pool_ops.hpp"

namespace tarn {
namespace {

PoolSpec adaptive(const Tensor& x, const AdaptivePoolOptions& o) {
  PoolSpec spec{SpatialAxes::of(x.shape(), o.data_format, o.spatial_rank, {o.output_size.listed_axes()}), {}};
  for (const int64_t size : o.output_size.expanded(spec.axes.rank, "output_size")) {
    if (size < 1 && size != keep_size) fail("output_size must be at least 1, got {}", size);
    spec.rules.push_back({.kind = WindowRule::Kind::adaptive, .outputs = size});
  }
  return spec;
}

}  // namespace

namespace ops {

Tensor max_pool(const Tensor& x, const MaxPoolOptions& options) {
  return pooling_call("max_pool", options, [&] {
    refuse_indices(options.return_indices);
    return pool_max(x, windowed_spec(x.shape(), options, options.dilation_rate));
  });
}

Pooled max_pool_with_indices(const Tensor& x, const MaxPoolOptions& options) {
  return pooling_call("max_pool", options, [&] {
    return with_wide_indices(pool_max(x, windowed_spec(x.shape(), options, options.dilation_rate), true));
  });
}

Tensor min_pool(const Tensor& x, const MaxPoolOptions& options) {
  return pooling_call("min_pool", options, [&] { return -max_pool(-as_float(x), options); });
}

Pooled min_pool_with_indices(const Tensor& x, const MaxPoolOptions& options) {
  const Pooled negated =
      pooling_call("min_pool", options, [&] { return max_pool_with_indices(-as_float(x), options); });
  return {-negated.values, negated.indices};
}

Tensor average_pool(const Tensor& x, const AveragePoolOptions& options) {
  return pooling_call("average_pool", options, [&] {
    PoolSpec spec = windowed_spec(x.shape(), options);
    for (WindowRule& rule : spec.rules) {
      rule.count_include_pad = options.count_include_pad;
      rule.fixed_divisor = options.divisor_override ? 1 : 0;
    }
    if (options.divisor_override == 0) fail("divisor_override must not be 0");
    if (options.divisor_override) spec.rules.back().fixed_divisor = *options.divisor_override;
    return pool_average(x, spec);
  });
}

Tensor lp_pool(const Tensor& x, const LPPoolOptions& options) {
  return pooling_call("lp_pool", options, [&] {
    if (!(options.norm_type > 0)) fail("norm_type must be above 0, got {}", options.norm_type);
    const PoolSpec spec = windowed_spec(x.shape(), options);
    return std::isinf(options.norm_type) ? pool_max(abs(x), spec) : pool_lp(x, spec, options.norm_type);
  });
}

Tensor adaptive_max_pool(const Tensor& x, const AdaptivePoolOptions& options) {
  return pooling_call("adaptive_max_pool", options, [&] {
    refuse_indices(options.return_indices);
    return pool_max(x, adaptive(x, options));
  });
}

Pooled adaptive_max_pool_with_indices(const Tensor& x, const AdaptivePoolOptions& options) {
  return pooling_call("adaptive_max_pool", options,
                      [&] { return with_wide_indices(pool_max(x, adaptive(x, options), true)); });
}

Tensor adaptive_average_pool(const Tensor& x, const AdaptivePoolOptions& options) {
  return pooling_call("adaptive_average_pool", options, [&] {
    refuse_indices(options.return_indices);
    return pool_average(x, adaptive(x, options));
  });
}

}  // namespace ops
}  // namespace tarn
