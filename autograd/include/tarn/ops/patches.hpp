#pragma once

// Ops that expose sliding windows themselves. They find their spatial axes as the pooling ops do.

#include <tarn/ops/elementwise.hpp>
#include <tarn/window.hpp>

namespace tarn {

/// The windows of `reduce_window`, which are max pooling's.
struct ReduceWindowOptions {
  Sizes pool_size = 2;
  Sizes strides{};  ///< Defaults to `pool_size`.
  Padding padding{};
  DataFormat data_format{};
  bool ceil_mode = false;
  Sizes dilation_rate = 1;
  int spatial_rank = 0;
  std::string name{};
};

/// The windows of `unfold`, under the names of Keras and PyTorch.
struct UnfoldOptions {
  Sizes kernel_size{};
  Sizes dilation = 1;
  Padding padding{};
  Sizes stride = 1;
  DataFormat data_format = "channels_first";
  int spatial_rank = 0;
  std::string name{};
};

/// The same windows, and the spatial `output_size` of the image that they came from.
struct FoldOptions {
  Sizes output_size{};
  Sizes kernel_size{};
  Sizes dilation = 1;
  Padding padding{};
  Sizes stride = 1;
  DataFormat data_format = "channels_first";
  int spatial_rank = 0;  ///< 2, unless this or a per-axis size says otherwise.
  std::string name{};
};

namespace ops {

/// Starts each window at `initial`, and takes in its elements in row-major order: total = combine(total, element).
/// Padding is skipped. `combine` works on whole tensors, one element per window.
Tensor reduce_window(const Tensor& x, const Operand& initial,
                     const std::function<Tensor(const Tensor&, const Tensor&)>& combine,
                     const ReduceWindowOptions& options = {});

/// Every window as a column: (N, C, spatial...) to (N, C * taps, windows), padded with zeros.
/// With "channels_last", (N, spatial..., C) to (N, windows, taps * C).
Tensor unfold(const Tensor& x, const UnfoldOptions& options);
/// The transpose of `unfold`: elements that several windows share add up.
Tensor fold(const Tensor& columns, const FoldOptions& options);

}  // namespace ops
}  // namespace tarn
