// The output shapes and kernel geometries of pooling and convolution.

#include <tarn/ir/windows.hpp>

#include "backends/support/arithmetic.hpp"

namespace tarn {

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

Shape PoolSpec::output_shape(const Shape& input) const {
  Shape output = input;
  for (int axis = 0; axis < axes.rank; ++axis) {
    int64_t& size = output[axes.spatial(axis)];
    size = in_context([&] { return fmt::format("spatial axis {} of {}", axis, input); },
                      [&] { return rules[axis].output_size(size); });
  }
  return output;
}

PoolGeometry PoolSpec::geometry(const Shape& input) const {
  PoolGeometry result;
  fill_geometry(input, result);
  return result;
}

void PoolSpec::fill_geometry(const Shape& input, PoolGeometry& result) const {
  result.batch = input.size_of_axes(0, input.rank() - axes.rank - 1);
  result.channels = input[axes.channel()];
  if (axes.channels_first) {  // Each channel is then a sample of its own.
    result.batch *= result.channels;
    result.channels = 1;
  }
  const int missing = 3 - axes.rank;
  for (int axis = 0; axis < missing; ++axis) WindowRule().fill_table(1, result.axes[axis]);
  for (int axis = 0; axis < axes.rank; ++axis)
    rules[axis].fill_table(input[axes.spatial(axis)], result.axes[missing + axis]);
}

Shape ConvSpec::output_shape(const Shape& input, const Shape& kernel) const {
  if (groups < 1 || kernel[-1] % groups != 0) fail("{} filters do not divide into {} groups", kernel[-1], groups);
  if (!sizes_agree(input[-1], checked_multiply(kernel[-2], groups))) {
    fail("the input has {} channels, but a kernel of shape {}{} expects {}", input[-1], kernel,
         groups > 1 ? fmt::format(" in {} groups", groups) : "", kernel[-2] * groups);
  }
  Shape output = input.with(-1, kernel[-1]);
  for (int axis = 0; axis < rank(); ++axis) {
    int64_t& size = output[axis - rank() - 1];
    size = in_context([&] { return fmt::format("the kernel on spatial axis {} of {}", axis, input); },
                      [&] { return window_axes[axis].output_size(size); });
  }
  return output;
}

ConvGeometry ConvSpec::geometry(const Shape& input, const Shape& kernel) const {
  const int64_t set_count = sets(kernel).size();
  ConvGeometry result{set_count, input.slice(0, input.rank() - rank() - 1).size() / set_count, input[-1], kernel[-1],
                      groups};
  for (int axis = 0; axis < rank(); ++axis) {
    const WindowAxis& window_axis = window_axes[axis];
    const int64_t size = input[axis - rank() - 1];
    result.axes[3 - rank() + axis] = {size,
                                      window_axis.output_size(size),
                                      window_axis.size,
                                      window_axis.stride,
                                      window_axis.dilation,
                                      window_axis.margins(size).before};
  }
  return result;
}

}  // namespace tarn
