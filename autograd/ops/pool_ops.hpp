#pragma once

// The pooling ops. The public functions only differ in the PoolSpec they make.

#include <tarn/ops/pooling.hpp>

#include <tarn/ir/windows.hpp>
#include "backends/support/fail.hpp"

namespace tarn {

/// x with its spatial axes as one, which is then `axes.flat_axis()`.
Tensor flatten_spatial(const Tensor& x, SpatialAxes axes);

PoolSpec sliding_spec(SpatialAxes axes, const std::vector<WindowAxis>& window_axes);

template <class Options>
PoolSpec windowed_spec(const Shape& x, const Options& o, const Sizes& dilation = 1) {
  const SpatialAxes axes = SpatialAxes::of(
      x, o.data_format, o.spatial_rank,
      {o.pool_size.listed_axes(), o.strides.listed_axes(), o.padding.listed_axes(), dilation.listed_axes()});
  return sliding_spec(
      axes, make_window_axes(axes.rank, "pool_size", o.pool_size, o.strides, dilation, o.padding, o.ceil_mode));
}

inline Pooled with_wide_indices(const Tensors& pooled) { return {pooled[0], pooled[1].to(DType::int64)}; }

inline void refuse_indices(bool return_indices) {
  if (return_indices) {
    fail("return_indices is for max pooling layers; among the ops, use one that ends in _with_indices");
  }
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
