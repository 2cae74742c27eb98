#pragma once

// Pooling over 1 to 3 spatial axes; docs/pooling.md has the rules. The layers take the same options as the ops.
//
// The number of spatial axes is `spatial_rank`, else the length of a per-axis size, else the input's rank less 2.
// Axes before the spatial and channel axes are batch axes. `name` is the layer's name, or the op's in error messages.

#include <tarn/numbers.hpp>
#include <tarn/tensor.hpp>
#include <tarn/window.hpp>

#include <optional>

namespace tarn {

/// For max and min pooling. With `ceil_mode`, a last window may overhang the end, if it starts within the input.
struct MaxPoolOptions {
  Sizes pool_size = 2;
  Sizes strides{};  ///< Defaults to `pool_size`.
  Padding padding{};
  DataFormat data_format{};
  bool ceil_mode = false;
  Sizes dilation_rate = 1;
  bool return_indices = false;  ///< For layers. Among the ops, call the one that ends in `_with_indices`.
  int spatial_rank = 0;
  std::string name{};
};

/// The divisor is the number of input elements in the window, or with `count_include_pad` also of declared padding.
struct AveragePoolOptions {
  Sizes pool_size = 2;
  Sizes strides{};
  Padding padding{};
  DataFormat data_format{};
  bool ceil_mode = false;
  bool count_include_pad = false;
  std::optional<int64_t> divisor_override{};
  int spatial_rank = 0;
  std::string name{};
};

/// `norm_type` is the p of the norm. Infinity gives the largest magnitude.
struct LPPoolOptions {
  double norm_type = 2;
  Sizes pool_size = 2;
  Sizes strides{};
  Padding padding{};
  DataFormat data_format{};
  bool ceil_mode = false;
  int spatial_rank = 0;
  std::string name{};
};

/// Window i of m over n inputs runs from floor(i * n / m) up to ceil((i + 1) * n / m).
struct AdaptivePoolOptions {
  Sizes output_size{};  ///< `keep_size` leaves an axis as it is.
  DataFormat data_format{};
  bool return_indices = false;  ///< For max pooling layers.
  int spatial_rank = 0;
  std::string name{};
};

/// With `keepdims`, the spatial axes stay with size 1.
struct GlobalPoolOptions {
  DataFormat data_format{};
  bool keepdims = false;
  int spatial_rank = 0;
  std::string name{};
};

/// Windows of `pool_size` at uneven steps, placed as in PyTorch.
struct FractionalPoolOptions {
  Sizes pool_size = 2;
  Sizes output_size{};
  Numbers output_ratio{};  ///< In place of `output_size`, which is then floor(input size * ratio).
  DataFormat data_format{};
  std::optional<int64_t> seed{};  ///< Starts a layer's stream. An op draws its offsets from it, if it is given none.
  bool return_indices = false;    ///< For layers.
  int spatial_rank = 0;
  std::string name{};
};

/// Level n pools adaptively to size n along each spatial axis.
struct PyramidPoolOptions {
  std::vector<int64_t> levels{1, 2, 4};
  std::string mode = "max";  ///< Or "average".
  DataFormat data_format{};
  int spatial_rank = 0;
  std::string name{};
};

/// The windows of the max pooling that is being undone.
struct UnpoolOptions {
  Sizes pool_size = 2;
  Sizes strides{};
  Padding padding{};
  DataFormat data_format{};
  Sizes output_size{};  ///< The spatial sizes. By default the windows' span less the padding, or for "same" m * stride.
  int spatial_rank = 0;
  std::string name{};
};

/// The int64 indices count over the flattened spatial axes of the input, as in PyTorch.
struct Pooled {
  Tensor values;
  Tensor indices;
};

namespace ops {

/// Each window's extreme. NaN propagates, padding is never picked, and the first of equal extremes gets the gradient.
Tensor max_pool(const Tensor& x, const MaxPoolOptions& options = {});
Pooled max_pool_with_indices(const Tensor& x, const MaxPoolOptions& options = {});
Tensor min_pool(const Tensor& x, const MaxPoolOptions& options = {});
Pooled min_pool_with_indices(const Tensor& x, const MaxPoolOptions& options = {});
/// Each window's mean.
Tensor average_pool(const Tensor& x, const AveragePoolOptions& options = {});
/// (sum |x|^p)^(1/p) over each window.
Tensor lp_pool(const Tensor& x, const LPPoolOptions& options = {});

/// Pooling to a given output size, whatever the size of the input.
Tensor adaptive_max_pool(const Tensor& x, const AdaptivePoolOptions& options);
Pooled adaptive_max_pool_with_indices(const Tensor& x, const AdaptivePoolOptions& options);
Tensor adaptive_average_pool(const Tensor& x, const AdaptivePoolOptions& options);

/// Over all spatial axes. Ties for the maximum share the gradient evenly.
Tensor global_max_pool(const Tensor& x, const GlobalPoolOptions& options = {});
Tensor global_average_pool(const Tensor& x, const GlobalPoolOptions& options = {});

/// `offsets` is (batch axes..., spatial rank), in [0, 1). Without them or a seed, each is 1/2.
Tensor fractional_max_pool(const Tensor& x, const FractionalPoolOptions& options, const Tensor& offsets = {});
Pooled fractional_max_pool_with_indices(const Tensor& x, const FractionalPoolOptions& options,
                                        const Tensor& offsets = {});

/// The adaptive pools of each level, flattened channels-last and joined: (batch axes..., features).
Tensor spatial_pyramid_pool(const Tensor& x, const PyramidPoolOptions& options = {});

/// Puts each value at its index in a tensor of zeros. Repeated indices add up.
Tensor max_unpool(const Tensor& values, const Tensor& indices, const UnpoolOptions& options = {});

}  // namespace ops
}  // namespace tarn
