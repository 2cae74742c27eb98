#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct FlattenOptions {
  DataFormat data_format{};  ///< With "channels_first", the channels are moved last before flattening.
  std::string name{};
};
/// From (batch, a, b, ...) to (batch, a * b * ...).
using Flatten = BuiltinLayer<"Flatten", FlattenOptions>;

struct ReshapeOptions {
  std::vector<int64_t> target_shape{};  ///< Without the batch axis. One size may be -1.
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ReshapeOptions> = std::tuple(&ReshapeOptions::target_shape);

/// Gives each sample another shape, with its elements in the same order.
///
///     Reshape({7, 7, -1})  // (batch, 784) gives (batch, 7, 7, 16).
using Reshape = BuiltinLayer<"Reshape", ReshapeOptions>;

struct PermuteOptions {
  std::vector<int64_t> dims{};  ///< Counted from 1.
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<PermuteOptions> = std::tuple(&PermuteOptions::dims);

/// Reorders the axes after the batch axis.
///
///     Permute({2, 1})  // (batch, 10, 64) gives (batch, 64, 10).
using Permute = BuiltinLayer<"Permute", PermuteOptions>;

struct ZeroPaddingOptions {
  Padding padding = 1;  ///< In 1D, {before, after} is the one pair.
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ZeroPaddingOptions> = std::tuple(&ZeroPaddingOptions::padding);

/// Adds zeros before and after each spatial axis.
///
///     ZeroPadding2D(1)
///     ZeroPadding2D({.padding = {{0, 1}, {0, 1}}})  // Only below and to the right.
using ZeroPadding1D = BuiltinLayer<"ZeroPadding1D", ZeroPaddingOptions>;
using ZeroPadding2D = BuiltinLayer<"ZeroPadding2D", ZeroPaddingOptions>;
using ZeroPadding3D = BuiltinLayer<"ZeroPadding3D", ZeroPaddingOptions>;

struct CroppingOptions {
  Padding cropping{};  ///< In the forms of padding. Keras's default is 0 in 2D, and otherwise 1.
  DataFormat data_format{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<CroppingOptions> = std::tuple(&CroppingOptions::cropping);

/// Removes elements from both ends of each spatial axis.
///
///     Cropping2D(2)  // (batch, 28, 28, 1) gives (batch, 24, 24, 1).
using Cropping1D = BuiltinLayer<"Cropping1D", CroppingOptions>;
using Cropping2D = BuiltinLayer<"Cropping2D", CroppingOptions>;
using Cropping3D = BuiltinLayer<"Cropping3D", CroppingOptions>;

struct UpSamplingOptions {
  Sizes size = 2;
  DataFormat data_format{};
  std::string interpolation = "nearest";  ///< As in Resizing.
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<UpSamplingOptions> = std::tuple(&UpSamplingOptions::size);

/// Multiplies each spatial size by `size`. By default it repeats the elements.
///
///     UpSampling2D(2)
using UpSampling1D = BuiltinLayer<"UpSampling1D", UpSamplingOptions>;
using UpSampling2D = BuiltinLayer<"UpSampling2D", UpSamplingOptions>;
using UpSampling3D = BuiltinLayer<"UpSampling3D", UpSamplingOptions>;

}  // namespace tarn
