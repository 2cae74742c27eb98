#pragma once

// The options are those of the pooling ops.

#include <tarn/layer.hpp>
#include <tarn/ops/patches.hpp>
#include <tarn/ops/pooling.hpp>

namespace tarn {

template <>
inline constexpr auto detail::leading_options<MaxPoolOptions> = std::tuple(&MaxPoolOptions::pool_size,
                                                                           &MaxPoolOptions::strides,
                                                                           &MaxPoolOptions::padding);

using MaxPooling1D = BuiltinLayer<"MaxPooling1D", MaxPoolOptions>;
using MaxPooling2D = BuiltinLayer<"MaxPooling2D", MaxPoolOptions>;
using MaxPooling3D = BuiltinLayer<"MaxPooling3D", MaxPoolOptions>;

using MinPooling1D = BuiltinLayer<"MinPooling1D", MaxPoolOptions>;
using MinPooling2D = BuiltinLayer<"MinPooling2D", MaxPoolOptions>;
using MinPooling3D = BuiltinLayer<"MinPooling3D", MaxPoolOptions>;

template <>
inline constexpr auto detail::leading_options<AveragePoolOptions> = std::tuple(&AveragePoolOptions::pool_size,
                                                                               &AveragePoolOptions::strides,
                                                                               &AveragePoolOptions::padding);

using AveragePooling1D = BuiltinLayer<"AveragePooling1D", AveragePoolOptions>;
using AveragePooling2D = BuiltinLayer<"AveragePooling2D", AveragePoolOptions>;
using AveragePooling3D = BuiltinLayer<"AveragePooling3D", AveragePoolOptions>;

template <>
inline constexpr auto detail::leading_options<LPPoolOptions> =
    std::tuple(&LPPoolOptions::norm_type, &LPPoolOptions::pool_size, &LPPoolOptions::strides, &LPPoolOptions::padding);

using LPPooling1D = BuiltinLayer<"LPPooling1D", LPPoolOptions>;
using LPPooling2D = BuiltinLayer<"LPPooling2D", LPPoolOptions>;
using LPPooling3D = BuiltinLayer<"LPPooling3D", LPPoolOptions>;

template <>
inline constexpr auto detail::leading_options<AdaptivePoolOptions> = std::tuple(&AdaptivePoolOptions::output_size);

using AdaptiveMaxPooling1D = BuiltinLayer<"AdaptiveMaxPooling1D", AdaptivePoolOptions>;
using AdaptiveMaxPooling2D = BuiltinLayer<"AdaptiveMaxPooling2D", AdaptivePoolOptions>;
using AdaptiveMaxPooling3D = BuiltinLayer<"AdaptiveMaxPooling3D", AdaptivePoolOptions>;

using AdaptiveAveragePooling1D = BuiltinLayer<"AdaptiveAveragePooling1D", AdaptivePoolOptions>;
using AdaptiveAveragePooling2D = BuiltinLayer<"AdaptiveAveragePooling2D", AdaptivePoolOptions>;
using AdaptiveAveragePooling3D = BuiltinLayer<"AdaptiveAveragePooling3D", AdaptivePoolOptions>;

using GlobalMaxPooling1D = BuiltinLayer<"GlobalMaxPooling1D", GlobalPoolOptions>;
using GlobalMaxPooling2D = BuiltinLayer<"GlobalMaxPooling2D", GlobalPoolOptions>;
using GlobalMaxPooling3D = BuiltinLayer<"GlobalMaxPooling3D", GlobalPoolOptions>;

using GlobalAveragePooling1D = BuiltinLayer<"GlobalAveragePooling1D", GlobalPoolOptions>;
using GlobalAveragePooling2D = BuiltinLayer<"GlobalAveragePooling2D", GlobalPoolOptions>;
using GlobalAveragePooling3D = BuiltinLayer<"GlobalAveragePooling3D", GlobalPoolOptions>;

template <>
inline constexpr auto detail::leading_options<FractionalPoolOptions> = std::tuple(&FractionalPoolOptions::pool_size,
                                                                                  &FractionalPoolOptions::output_size);

using FractionalMaxPooling1D = BuiltinLayer<"FractionalMaxPooling1D", FractionalPoolOptions>;
using FractionalMaxPooling2D = BuiltinLayer<"FractionalMaxPooling2D", FractionalPoolOptions>;
using FractionalMaxPooling3D = BuiltinLayer<"FractionalMaxPooling3D", FractionalPoolOptions>;

template <>
inline constexpr auto detail::leading_options<PyramidPoolOptions> = std::tuple(&PyramidPoolOptions::levels,
                                                                               &PyramidPoolOptions::mode);

using SpatialPyramidPooling1D = BuiltinLayer<"SpatialPyramidPooling1D", PyramidPoolOptions>;
using SpatialPyramidPooling2D = BuiltinLayer<"SpatialPyramidPooling2D", PyramidPoolOptions>;
using SpatialPyramidPooling3D = BuiltinLayer<"SpatialPyramidPooling3D", PyramidPoolOptions>;

template <>
inline constexpr auto detail::leading_options<UnpoolOptions> = std::tuple(&UnpoolOptions::pool_size,
                                                                          &UnpoolOptions::strides,
                                                                          &UnpoolOptions::padding);

/// Their inputs are values and indices.
using MaxUnpooling1D = BuiltinLayer<"MaxUnpooling1D", UnpoolOptions>;
using MaxUnpooling2D = BuiltinLayer<"MaxUnpooling2D", UnpoolOptions>;
using MaxUnpooling3D = BuiltinLayer<"MaxUnpooling3D", UnpoolOptions>;

template <>
inline constexpr auto detail::leading_options<UnfoldOptions> = std::tuple(&UnfoldOptions::kernel_size);

using Unfold1D = BuiltinLayer<"Unfold1D", UnfoldOptions>;
using Unfold2D = BuiltinLayer<"Unfold2D", UnfoldOptions>;
using Unfold3D = BuiltinLayer<"Unfold3D", UnfoldOptions>;

template <>
inline constexpr auto detail::leading_options<FoldOptions> = std::tuple(&FoldOptions::output_size,
                                                                        &FoldOptions::kernel_size);

using Fold1D = BuiltinLayer<"Fold1D", FoldOptions>;
using Fold2D = BuiltinLayer<"Fold2D", FoldOptions>;
using Fold3D = BuiltinLayer<"Fold3D", FoldOptions>;

}  // namespace tarn
