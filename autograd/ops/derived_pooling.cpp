// Global and pyramid pooling and unpooling, which are made of other ops.

#include "autograd/ops/common.hpp"
#include "autograd/ops/pool_ops.hpp"

namespace tarn {
namespace {

Tensor pool_globally(std::string_view name, Tensor (*reduce)(const Tensor&, const Axes&, bool), const Tensor& x,
                     const GlobalPoolOptions& options) {
  return pooling_call(name, options, [&] {
    const SpatialAxes axes = SpatialAxes::of(x.shape(), options.data_format, options.spatial_rank, {});
    if (axes.spatial_sizes(x.shape()).size() == 0) {
      fail("the input of shape {} has a spatial axis of size 0", x.shape());
    }
    const Tensor pooled = reduce(flatten_spatial(as_float(x), axes), axes.flat_axis(), false);
    return options.keepdims ? view_as(pooled, axes.with_spatial(x.shape(), std::vector<int64_t>(axes.rank, 1)))
                            : pooled;
  });
}

/// The smallest input that pools to `pooled` elements.
int64_t unpooled_size(const WindowAxis& window_axis, int64_t pooled) {
  if (window_axis.mode == Padding::Mode::same) return multiply_sizes(pooled, window_axis.stride);
  if (pooled == unknown) return unknown;
  const int64_t size = checked_add(checked_multiply(pooled - 1, window_axis.stride), window_axis.extent()) -
                       checked_add(window_axis.listed.before, window_axis.listed.after);
  if (size < 1) {
    fail("padding [{}, {}] leaves no output from {} windows", window_axis.listed.before, window_axis.listed.after,
         pooled);
  }
  return size;
}

}  // namespace

namespace ops {

Tensor global_max_pool(const Tensor& x, const GlobalPoolOptions& options) {
  return pool_globally("global_max_pool", max, x, options);
}

Tensor global_average_pool(const Tensor& x, const GlobalPoolOptions& options) {
  return pool_globally("global_average_pool", mean, x, options);
}

Tensor spatial_pyramid_pool(const Tensor& x, const PyramidPoolOptions& options) {
  return pooling_call("spatial_pyramid_pool", options, [&] {
    const SpatialAxes axes = SpatialAxes::of(x.shape(), options.data_format, options.spatial_rank, {});
    const std::string& mode = options.mode;
    if (mode != "max" && mode != "average" && mode != "avg") fail("mode is '{}'; expected 'max' or 'average'", mode);
    if (options.levels.empty()) fail("levels is empty; expected sizes such as 1, 2, 4");
    const Shape batch = axes.batch_sizes(x.shape());
    Tensors parts;
    for (const int64_t level : options.levels) {
      if (level < 1) fail("each of the levels must be at least 1, got {}", level);
      const PoolSpec spec{axes,
                          std::vector<WindowRule>(axes.rank, {.kind = WindowRule::Kind::adaptive, .outputs = level})};
      const Tensor pooled = move_axis(mode == "max" ? pool_max(x, spec) : pool_average(x, spec), axes.channel(), -1);
      parts.push_back(view_as(pooled, join(batch, {pooled.shape().from(batch.rank()).size()})));
    }
    return concatenate(parts, -1);
  });
}

Tensor max_unpool(const Tensor& values, const Tensor& indices, const UnpoolOptions& options) {
  return pooling_call("max_unpool", options, [&] {
    const SpatialAxes axes = SpatialAxes::of(values.shape(), options.data_format, options.spatial_rank,
                                             {options.pool_size.listed_axes(), options.strides.listed_axes(),
                                              options.padding.listed_axes(), options.output_size.listed_axes()});
    expect_shape("the tensor of indices", indices.shape(), values.shape());
    const PoolSpec spec = sliding_spec(
        axes, make_window_axes(axes.rank, "pool_size", options.pool_size, options.strides, 1, options.padding));
    Shape sizes = options.output_size.empty() ? Shape() : options.output_size.positive(axes.rank, "output_size");
    for (int axis = sizes.rank(); axis < axes.rank; ++axis) {
      sizes.push_back(unpooled_size(spec.rules[axis].window_axis, values.shape()[axes.spatial(axis)]));
    }
    const Tensor flat = in_context([&] { return fmt::format("into the spatial shape {}", sizes); },
                                   [&] {
                                     return scatter_add(flatten_spatial(as_float(values), axes),
                                                        flatten_spatial(indices, axes), axes.flat_axis(), sizes.size());
                                   });
    return view_as(flat, axes.with_spatial(values.shape(), sizes));
  });
}

}  // namespace ops
}  // namespace tarn
