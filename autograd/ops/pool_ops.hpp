#pragma once

// The pooling ops. The public functions only differ in the PoolSpec they make.

#include <tarn/ops/pooling.hpp>

#include "backends/core/window_rules.hpp"
#include "backends/support/fail.hpp"

namespace tarn {

/// Where a tensor's spatial and channel axes are. Axes count from the end, so any batch axes may precede them.
struct SpatialAxes {
  int rank = 1;
  bool channels_first = false;

  /// The rank is `spatial_rank` unless 0, else the first of `listed` that is not 0, else that of x less 2.
  static SpatialAxes of(const Shape& x, const DataFormat& format, int spatial_rank, std::initializer_list<int> listed);

  int spatial(int number) const { return number - rank - (channels_first ? 0 : 1); }
  int channel() const { return channels_first ? -rank - 1 : -1; }
  Shape batch_sizes(const Shape& x) const { return x.slice(0, x.rank() - rank - 1); }
  Shape spatial_sizes(const Shape& x) const { return x.slice(x.rank() + spatial(0), x.rank() + spatial(rank)); }
  /// x with other spatial sizes, of any number.
  Shape with_spatial(const Shape& x, const Shape& sizes) const;
  /// With the spatial axes as one, which is then `flat_axis()`.
  Tensor flattened(const Tensor& x) const;
  int flat_axis() const { return channels_first ? -1 : -2; }
};

struct PoolSpec {
  SpatialAxes axes;
  std::vector<WindowRule> rules;

  Shape output_shape(const Shape& input) const;
  PoolGeometry geometry(const Shape& input) const;
};

PoolSpec sliding_spec(SpatialAxes axes, const std::vector<Slide>& slides);

template <class Options>
PoolSpec windowed_spec(const Shape& x, const Options& o, const Sizes& dilation = 1) {
  const SpatialAxes axes = SpatialAxes::of(
      x, o.data_format, o.spatial_rank,
      {o.pool_size.listed_axes(), o.strides.listed_axes(), o.padding.listed_axes(), dilation.listed_axes()});
  return sliding_spec(axes,
                      make_slides(axes.rank, "pool_size", o.pool_size, o.strides, dilation, o.padding, o.ceil_mode));
}

inline Pooled with_wide_indices(const Tensors& pooled) { return {pooled[0], pooled[1].to(DType::int64)}; }

inline void refuse_indices(bool return_indices) {
  if (return_indices)
    fail("return_indices is for max pooling layers; among the ops, use one that ends in _with_indices");
}

/// The values, and their int32 indices if asked.
Tensors pool_max(const Tensor& x, const PoolSpec& spec, bool with_indices);
/// The values alone.
Tensor pool_max(const Tensor& x, const PoolSpec& spec);
Tensor pool_average(const Tensor& x, const PoolSpec& spec);
Tensor pool_lp(const Tensor& x, const PoolSpec& spec, double power);

/// Runs `work` with the options' name, or else `op_name`, in front of any error that lacks it.
template <class Options, class Work>
auto pooling_call(std::string_view op_name, const Options& options, const Work& work) {
  const std::string_view place = options.name.empty() ? op_name : options.name;
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(std::string(place) + ": ")) throw;
    fail("{}: {}", place, error.what());
  }
}

}  // namespace tarn
