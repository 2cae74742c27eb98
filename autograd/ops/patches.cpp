#include <tarn/ops/patches.hpp>

#include "autograd/ops/common.hpp"
#include "autograd/ops/pool_ops.hpp"

namespace tarn {
namespace {

/// Sliding windows over an image that has been padded so far that all of them fit.
struct PaddedWindows {
  SpatialAxes axes;
  std::vector<WindowAxis> window_axes;
  std::vector<Margins> margins{};
  Shape padded{};
  Shape counts{};
  Shape taps{};

  PaddedWindows(SpatialAxes spatial_axes, std::vector<WindowAxis> given, const Shape& sizes)
      : axes(spatial_axes), window_axes(std::move(given)) {
    for (int axis = 0; axis < axes.rank; ++axis) {
      const WindowAxis& window_axis = window_axes[axis];
      const int64_t count =
          in_context(fmt::format("spatial axis {}", axis), [&] { return window_axis.output_size(sizes[axis]); });
      Margins added = count == unknown ? Margins() : window_axis.margins(sizes[axis]);
      if (count != unknown) {
        added.after =
            std::max(added.after, (count - 1) * window_axis.stride + window_axis.extent() - added.before - sizes[axis]);
      }
      margins.push_back(added);
      padded.push_back(add_sizes(sizes[axis], added.before + added.after));
      counts.push_back(count);
      taps.push_back(window_axis.size);
    }
  }

  Tensor pad(const Tensor& x) const {
    std::vector<Margins> all(x.rank());
    std::copy(margins.begin(), margins.end(), all.end() + axes.spatial(0));
    return ops::pad(x, all);
  }

  Tensor crop(const Tensor& x) const {
    std::vector<Slice> ranges(x.rank());
    for (int axis = 0; axis < axes.rank; ++axis) {
      ranges.end()[axes.spatial(axis)] = {margins[axis].before, padded[axis] - margins[axis].after};
    }
    return ops::slice(x, ranges);
  }

  /// One tap of every window, from a padded tensor.
  Tensor tap_of(const Tensor& x, int64_t tap) const {
    std::vector<Slice> ranges(x.rank());
    for (int axis = axes.rank - 1; axis >= 0; --axis) {
      const int64_t start = tap % taps[axis] * window_axes[axis].dilation;
      tap /= taps[axis];
      ranges.end()[axes.spatial(axis)] = {start, start + (counts[axis] - 1) * window_axes[axis].stride + 1,
                                          window_axes[axis].stride};
    }
    return ops::slice(x, ranges);
  }

  /// The flat index in the padded image of each (tap, window), or with channels last of each (window, tap). For 3
  /// windows of 2 taps at stride 2, channels first, that is {0, 2, 4, 1, 3, 5}.
  Tensor indices(Device device) const {
    const Shape unit = std::vector<int64_t>(2 * static_cast<size_t>(axes.rank), 1);
    const auto steps = [&](int64_t count, int64_t step, int place) {
      return view_as(ops::arange(count, DType::int64, device) * step, unit.with(place, count));
    };
    const int first_tap = axes.channels_first ? 0 : axes.rank;
    Tensor numbers;
    for (int axis = 0; axis < axes.rank; ++axis) {
      const Tensor along = steps(taps[axis], window_axes[axis].dilation, first_tap + axis) +
                           steps(counts[axis], window_axes[axis].stride, axes.rank - first_tap + axis);
      numbers = axis == 0 ? along : numbers * padded[axis] + along;
    }
    return view_as(numbers, {multiply_sizes(taps.size(), counts.size())});
  }

  Shape columns_shape(const Shape& batch, int64_t channels) const {
    const int64_t patch = multiply_sizes(channels, taps.size());
    return join(batch, axes.channels_first ? Shape{patch, counts.size()} : Shape{counts.size(), patch});
  }
};

template <class Options>
std::vector<WindowAxis> patch_window_axes(int rank, const Options& o) {
  o.dilation.positive(rank, "dilation");
  return make_window_axes(rank, "kernel_size", o.kernel_size, o.stride.positive(rank, "stride"), o.dilation, o.padding);
}

}  // namespace

namespace ops {

Tensor reduce_window(const Tensor& x, const Operand& initial,
                     const std::function<Tensor(const Tensor&, const Tensor&)>& combine,
                     const ReduceWindowOptions& options) {
  return pooling_call("reduce_window", options, [&] {
    const PoolSpec spec = windowed_spec(x.shape(), options, options.dilation_rate);
    const Shape output = spec.output_shape(x.shape());
    std::vector<WindowAxis> window_axes;
    for (const WindowRule& rule : spec.rules) window_axes.push_back(rule.window_axis);
    const Shape sizes = spec.axes.spatial_sizes(x.shape());
    const PaddedWindows windows(spec.axes, window_axes, sizes);
    const Tensors operands = Operand::unify(x, initial);
    const Tensor padded = windows.pad(operands[0]);
    const Tensor is_input =
        windows.pad(ones(spec.axes.channels_first ? sizes : join(sizes, {1}), DType::boolean, x.device()));

    Tensor total = broadcast_to(operands[1], output);
    for (int64_t tap = 0; tap < windows.taps.size(); ++tap) {
      const Tensor element = windows.tap_of(padded, tap);
      // In padding, `combine` sees the total twice and not a zero, at which its gradient might not be finite.
      const Tensor is_real = windows.padded == sizes ? Tensor() : windows.tap_of(is_input, tap);
      const Tensor next = combine(total, is_real.defined() ? where(is_real, element, total) : element);
      expect_shape("the result of combine", next.shape(), output);
      total = is_real.defined() ? where(is_real, next, total) : next;
    }
    return total;
  });
}

Tensor unfold(const Tensor& x, const UnfoldOptions& options) {
  return pooling_call("unfold", options, [&] {
    const SpatialAxes axes = SpatialAxes::of(x.shape(), options.data_format, options.spatial_rank,
                                             {options.kernel_size.listed_axes(), options.stride.listed_axes(),
                                              options.padding.listed_axes(), options.dilation.listed_axes()});
    const PaddedWindows windows(axes, patch_window_axes(axes.rank, options), axes.spatial_sizes(x.shape()));
    return view_as(take(flatten_spatial(windows.pad(x), axes), windows.indices(x.device()), axes.flat_axis()),
                   windows.columns_shape(axes.batch_sizes(x.shape()), x.shape()[axes.channel()]));
  });
}

Tensor fold(const Tensor& columns, const FoldOptions& options) {
  return pooling_call("fold", options, [&] {
    // The first of these that is given, and otherwise 2.
    int rank = options.spatial_rank;
    for (const int listed :
         {options.output_size.listed_axes(), options.kernel_size.listed_axes(), options.stride.listed_axes(),
          options.padding.listed_axes(), options.dilation.listed_axes(), 2}) {
      if (rank == 0) rank = listed;
    }
    const SpatialAxes axes{rank, options.data_format.channels_first()};
    const std::vector<WindowAxis> window_axes = patch_window_axes(rank, options);
    const PaddedWindows windows(axes, window_axes, options.output_size.positive(rank, "output_size"));

    const SpatialAxes flat{1, axes.channels_first};
    const int64_t taps = windows.taps.size();
    const int64_t patch = columns.rank() < 2 ? 1 : columns.shape()[flat.channel()];
    if (columns.rank() < 2 || (patch != unknown && patch % taps != 0) ||
        !sizes_agree(columns.shape()[flat.spatial(0)], windows.counts.size())) {
      fail("the input has shape {}; expected {} windows, each a multiple of {} taps long", columns.shape(),
           windows.counts.size(), taps);
    }
    const Shape per_channel = columns.shape().with(flat.channel(), patch == unknown ? unknown : patch / taps);
    const Tensor indices = windows.indices(columns.device());
    const Tensor values = view_as(as_float(columns), flat.with_spatial(per_channel, indices.shape()));
    const Shape index_shape = flat.with_spatial(std::vector<int64_t>(values.rank(), 1), indices.shape());
    const Tensor sums = scatter_add(values, view_as(indices, index_shape), flat.flat_axis(), windows.padded.size());
    return windows.crop(view_as(sums, flat.with_spatial(per_channel, windows.padded)));
  });
}

}  // namespace ops
}  // namespace tarn
