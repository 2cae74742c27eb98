#pragma once

// Pooling layers, on (batch, spatial..., channels) unless the data format says otherwise. Their options are those of
// the pooling ops, and docs/pooling.md has the rules for windows, ties and gradients.

#include <tarn/layer.hpp>
#include <tarn/ops/patches.hpp>
#include <tarn/ops/pooling.hpp>

namespace tarn {

template <>
inline constexpr auto detail::leading_options<MaxPoolOptions> = std::tuple(&MaxPoolOptions::pool_size,
                                                                           &MaxPoolOptions::strides,
                                                                           &MaxPoolOptions::padding);

/// The largest value of each window. `strides` defaults to `pool_size`. With `return_indices`, a second output says
/// where each lay.
///
///     MaxPooling2D(2)  // (batch, 28, 28, 8) gives (batch, 14, 14, 8).
///     MaxPooling2D(3, 2, "same")
using MaxPooling1D = BuiltinLayer<"MaxPooling1D", MaxPoolOptions>;
using MaxPooling2D = BuiltinLayer<"MaxPooling2D", MaxPoolOptions>;
using MaxPooling3D = BuiltinLayer<"MaxPooling3D", MaxPoolOptions>;

/// The smallest value of each window.
using MinPooling1D = BuiltinLayer<"MinPooling1D", MaxPoolOptions>;
using MinPooling2D = BuiltinLayer<"MinPooling2D", MaxPoolOptions>;
using MinPooling3D = BuiltinLayer<"MinPooling3D", MaxPoolOptions>;

template <>
inline constexpr auto detail::leading_options<AveragePoolOptions> = std::tuple(&AveragePoolOptions::pool_size,
                                                                               &AveragePoolOptions::strides,
                                                                               &AveragePoolOptions::padding);

/// The mean of each window. Padding counts only with `count_include_pad`.
///
///     AveragePooling2D(2)
using AveragePooling1D = BuiltinLayer<"AveragePooling1D", AveragePoolOptions>;
using AveragePooling2D = BuiltinLayer<"AveragePooling2D", AveragePoolOptions>;
using AveragePooling3D = BuiltinLayer<"AveragePooling3D", AveragePoolOptions>;

template <>
inline constexpr auto detail::leading_options<LPPoolOptions> =
    std::tuple(&LPPoolOptions::norm_type, &LPPoolOptions::pool_size, &LPPoolOptions::strides, &LPPoolOptions::padding);

/// (sum of |x|^p)^(1 / p) over each window, with p = `norm_type`.
///
///     LPPooling2D(2, 3)  // The Euclidean norm of 3x3 windows.
using LPPooling1D = BuiltinLayer<"LPPooling1D", LPPoolOptions>;
using LPPooling2D = BuiltinLayer<"LPPooling2D", LPPoolOptions>;
using LPPooling3D = BuiltinLayer<"LPPooling3D", LPPoolOptions>;

template <>
inline constexpr auto detail::leading_options<AdaptivePoolOptions> = std::tuple(&AdaptivePoolOptions::output_size);

/// Max pooling to `output_size`, from any input size. Window i of m over n inputs runs from floor(i n / m) up to
/// ceil((i + 1) n / m).
using AdaptiveMaxPooling1D = BuiltinLayer<"AdaptiveMaxPooling1D", AdaptivePoolOptions>;
using AdaptiveMaxPooling2D = BuiltinLayer<"AdaptiveMaxPooling2D", AdaptivePoolOptions>;
using AdaptiveMaxPooling3D = BuiltinLayer<"AdaptiveMaxPooling3D", AdaptivePoolOptions>;

/// Average pooling over the same windows.
///
///     AdaptiveAveragePooling2D(7)  // Gives (batch, 7, 7, channels).
using AdaptiveAveragePooling1D = BuiltinLayer<"AdaptiveAveragePooling1D", AdaptivePoolOptions>;
using AdaptiveAveragePooling2D = BuiltinLayer<"AdaptiveAveragePooling2D", AdaptivePoolOptions>;
using AdaptiveAveragePooling3D = BuiltinLayer<"AdaptiveAveragePooling3D", AdaptivePoolOptions>;

/// The maximum over all spatial axes, which gives (batch, channels) unless `keepdims` is set.
using GlobalMaxPooling1D = BuiltinLayer<"GlobalMaxPooling1D", GlobalPoolOptions>;
using GlobalMaxPooling2D = BuiltinLayer<"GlobalMaxPooling2D", GlobalPoolOptions>;
using GlobalMaxPooling3D = BuiltinLayer<"GlobalMaxPooling3D", GlobalPoolOptions>;

/// The mean over all spatial axes, likewise.
using GlobalAveragePooling1D = BuiltinLayer<"GlobalAveragePooling1D", GlobalPoolOptions>;
using GlobalAveragePooling2D = BuiltinLayer<"GlobalAveragePooling2D", GlobalPoolOptions>;
using GlobalAveragePooling3D = BuiltinLayer<"GlobalAveragePooling3D", GlobalPoolOptions>;

template <>
inline constexpr auto detail::leading_options<FractionalPoolOptions> = std::tuple(&FractionalPoolOptions::pool_size,
                                                                                  &FractionalPoolOptions::output_size);

/// Max pooling to `output_size`, over windows of `pool_size` whose starts are random in training.
///
///     FractionalMaxPooling2D(2, 20)
using FractionalMaxPooling1D = BuiltinLayer<"FractionalMaxPooling1D", FractionalPoolOptions>;
using FractionalMaxPooling2D = BuiltinLayer<"FractionalMaxPooling2D", FractionalPoolOptions>;
using FractionalMaxPooling3D = BuiltinLayer<"FractionalMaxPooling3D", FractionalPoolOptions>;

template <>
inline constexpr auto detail::leading_options<PyramidPoolOptions> = std::tuple(&PyramidPoolOptions::levels,
                                                                               &PyramidPoolOptions::mode);

/// Adaptive pools to each size in `levels`, flattened and joined. In 2D that gives (batch, channels * sum of level^2).
///
///     SpatialPyramidPooling2D({1, 2, 4})
using SpatialPyramidPooling1D = BuiltinLayer<"SpatialPyramidPooling1D", PyramidPoolOptions>;
using SpatialPyramidPooling2D = BuiltinLayer<"SpatialPyramidPooling2D", PyramidPoolOptions>;
using SpatialPyramidPooling3D = BuiltinLayer<"SpatialPyramidPooling3D", PyramidPoolOptions>;

template <>
inline constexpr auto detail::leading_options<UnpoolOptions> = std::tuple(&UnpoolOptions::pool_size,
                                                                          &UnpoolOptions::strides,
                                                                          &UnpoolOptions::padding);

/// Puts values back where max pooling found them, with zeros elsewhere. The inputs are values and indices.
///
///     MaxUnpooling2D(2)({values, indices})
using MaxUnpooling1D = BuiltinLayer<"MaxUnpooling1D", UnpoolOptions>;
using MaxUnpooling2D = BuiltinLayer<"MaxUnpooling2D", UnpoolOptions>;
using MaxUnpooling3D = BuiltinLayer<"MaxUnpooling3D", UnpoolOptions>;

template <>
inline constexpr auto detail::leading_options<UnfoldOptions> = std::tuple(&UnfoldOptions::kernel_size);

/// Lays out each window as a column (im2col). By default it is channels-first, as in PyTorch, and gives
/// (batch, channels * taps, windows).
///
///     Unfold2D(3, {.padding = 1})
using Unfold1D = BuiltinLayer<"Unfold1D", UnfoldOptions>;
using Unfold2D = BuiltinLayer<"Unfold2D", UnfoldOptions>;
using Unfold3D = BuiltinLayer<"Unfold3D", UnfoldOptions>;

template <>
inline constexpr auto detail::leading_options<FoldOptions> = std::tuple(&FoldOptions::output_size,
                                                                        &FoldOptions::kernel_size);

/// The transpose of unfolding (col2im): overlapping windows add up.
///
///     Fold2D({28, 28}, 3, {.padding = 1})
using Fold1D = BuiltinLayer<"Fold1D", FoldOptions>;
using Fold2D = BuiltinLayer<"Fold2D", FoldOptions>;
using Fold3D = BuiltinLayer<"Fold3D", FoldOptions>;

}  // namespace tarn
