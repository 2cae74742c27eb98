#include <tarn/ops/random.hpp>

#include <cmath>

#include "autograd/ops/common.hpp"
#include "autograd/ops/pool_ops.hpp"

namespace tarn {
namespace {

std::vector<int64_t> output_sizes(const FractionalPoolOptions& o, const Shape& input) {
  const std::vector<double>& ratios = o.output_ratio.values;
  if (o.output_size.empty() == ratios.empty()) fail("give either output_size or output_ratio");
  if (ratios.empty()) return o.output_size.positive(input.rank(), "output_size");
  if (o.output_ratio.is_list && std::ssize(ratios) != input.rank()) {
    fail("output_ratio has {} entries; expected one number or {}", ratios.size(), input.rank());
  }
  std::vector<int64_t> sizes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const double ratio = ratios[axis % ratios.size()];
    if (!(ratio > 0 && ratio <= 1)) fail("output_ratio must be above 0 and at most 1, got {}", ratio);
    sizes.push_back(input[axis] == unknown ? unknown : static_cast<int64_t>(static_cast<double>(input[axis]) * ratio));
    if (sizes.back() == 0) fail("output_ratio {} leaves no output from an input of {}", ratio, input[axis]);
  }
  return sizes;
}

PoolSpec fractional_spec(const Shape& x, const FractionalPoolOptions& o) {
  const int listed_ratios = o.output_ratio.is_list ? static_cast<int>(o.output_ratio.values.size()) : 0;
  PoolSpec spec{SpatialAxes::of(x, o.data_format, o.spatial_rank,
                                {o.pool_size.listed_axes(), o.output_size.listed_axes(), listed_ratios}),
                {}};
  const std::vector<int64_t> sizes = o.pool_size.positive(spec.axes.rank, "pool_size");
  const std::vector<int64_t> outputs = output_sizes(o, spec.axes.spatial_sizes(x));
  for (int axis = 0; axis < spec.axes.rank; ++axis) {
    spec.rules.push_back(
        {.kind = WindowRule::Kind::fractional, .window_axis = {sizes[axis]}, .outputs = outputs[axis]});
  }
  return spec;
}

/// Along one axis, the indices of each sample's windows, as (samples, windows * size), from u of shape (samples, 1).
/// With j = floor(u * room), floor((i + u) * room / gaps) is (i * room + j) / gaps in integers.
/// For 3 windows of size 2 over 7 inputs and u = 1/2: room 5, gaps 2, j 2, and the starts are 0, 2 and 5.
Tensor window_indices(const WindowRule& rule, int64_t input_size, const Tensor& u) {
  const int64_t room = input_size - rule.window_axis.size;
  const int64_t gaps = std::max<int64_t>(rule.outputs - 1, 1);
  // A float32 in [0, 1) has 24 random bits.
  constexpr int64_t resolution = int64_t{1} << 24;
  const Tensor fraction = ops::clip((u * resolution).to(DType::int64), 0, resolution - 1);
  const Tensor j = ops::floor_divide(fraction * room, resolution);
  const Tensor i = ops::arange(rule.outputs, DType::int64, u.device());
  const Tensor starts = ops::where(ops::equal(i, rule.outputs - 1), room,
                                   ops::floor_divide(i * room + j, gaps) - ops::floor_divide(j, gaps));
  return view_as(ops::expand_dims(starts, -1) + ops::arange(rule.window_axis.size, DType::int64, u.device()),
                 {u.shape()[0], multiply_sizes(rule.outputs, rule.window_axis.size)});
}

/// Each sample has its own windows, so they are first laid side by side, and then pooled like any others.
Tensors pool_per_sample(const Tensor& x, const PoolSpec& spec, const Tensor& offsets, bool with_indices) {
  const SpatialAxes& axes = spec.axes;
  const Shape output = spec.output_shape(x.shape());
  const Shape batch = axes.batch_sizes(x.shape());
  const Shape sizes = axes.spatial_sizes(x.shape());
  expect_shape("the tensor of offsets", offsets.shape(), join(batch, {axes.rank}));
  const int64_t samples = batch.size();
  const int64_t channels = x.shape()[axes.channel()];
  const Tensor u = view_as(as_float(offsets), {samples, axes.rank});

  Tensor indices = ops::zeros({samples, 1}, DType::int64, x.device());
  Shape laid_out;
  std::vector<WindowAxis> window_axes;
  for (int axis = 0; axis < axes.rank; ++axis) {
    const Tensor along = window_indices(spec.rules[axis], sizes[axis], ops::slice_axis(u, 1, {axis, axis + 1}));
    laid_out.push_back(along.shape()[1]);
    indices =
        view_as(ops::expand_dims(indices * sizes[axis], 2) + ops::expand_dims(along, 1), {samples, laid_out.size()});
    window_axes.push_back({spec.rules[axis].window_axis.size, spec.rules[axis].window_axis.size});
  }
  const Tensor flat = view_as(ops::move_axis(x, axes.channel(), -1), {samples, sizes.size(), channels});
  const Tensor windows =
      view_as(ops::take_along_axis(flat, ops::expand_dims(indices, 2), 1), join(join({samples}, laid_out), {channels}));
  const PoolSpec side_by_side = sliding_spec({axes.rank, false}, window_axes);
  Tensors results = with_indices ? pool_max(windows, side_by_side, true) : Tensors{pool_max(windows, side_by_side)};
  if (with_indices) {
    results[1] = ops::take_along_axis(indices, view_as(results[1], {samples, results[1].shape().from(1).size()}), 1);
  }
  for (Tensor& result : results) {
    result =
        ops::move_axis(view_as(result, join(join(batch, axes.spatial_sizes(output)), {channels})), -1, axes.channel());
  }
  return results;
}

Tensors fractional(const Tensor& x, const FractionalPoolOptions& options, Tensor offsets, bool with_indices) {
  return pooling_call("fractional_max_pool", options, [&] {
    if (!with_indices) refuse_indices(options.return_indices);
    const PoolSpec spec = fractional_spec(x.shape(), options);
    if (!offsets.defined() && options.seed) {
      offsets = random::uniform(join(spec.axes.batch_sizes(x.shape()), {spec.axes.rank}),
                                {.seed = options.seed, .device = x.device()});
    }
    if (offsets.defined()) return pool_per_sample(x, spec, offsets, with_indices);
    return with_indices ? pool_max(x, spec, true) : Tensors{pool_max(x, spec)};
  });
}

}  // namespace

namespace ops {

Tensor fractional_max_pool(const Tensor& x, const FractionalPoolOptions& options, const Tensor& offsets) {
  return fractional(x, options, offsets, false)[0];
}

Pooled fractional_max_pool_with_indices(const Tensor& x, const FractionalPoolOptions& options, const Tensor& offsets) {
  return with_wide_indices(fractional(x, options, offsets, true));
}

}  // namespace ops
}  // namespace tarn
