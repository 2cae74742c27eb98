#pragma once

// How options become windows along one axis. All of it is integer arithmetic, so no size is off by rounding.

#include <tarn/geometry.hpp>
#include <tarn/window.hpp>

namespace tarn {

/// A window that slides along one axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Padding::Mode mode = Padding::Mode::valid;
  Margins listed{};
  bool ceil_mode = false;

  /// From the first cell to the last.
  int64_t extent() const;
  Margins margins(int64_t input_size) const;
  /// `unknown` for a free axis. A window larger than the padded input is an error.
  int64_t output_size(int64_t input_size) const;

  bool operator==(const WindowAxis&) const = default;
};

/// One WindowAxis per spatial axis, checked. Errors call the size `size_key`.
std::vector<WindowAxis> make_window_axes(int rank, std::string_view size_key, const Sizes& size, const Sizes& strides,
                                         const Sizes& dilation, const Padding& padding, bool ceil_mode = false);

/// Fills one axis's table of pooling windows.
struct WindowRule {
  enum class Kind {
    sliding,
    adaptive,   ///< Window i of m over n cells runs from floor(i * n / m) up to ceil((i + 1) * n / m).
    fractional  ///< Windows of `window_axis.size` cells, placed with the random offset u = 1/2.
  };
  Kind kind = Kind::sliding;
  WindowAxis window_axis{};
  int64_t outputs = keep_size;  ///< For adaptive and fractional windows.
  bool count_include_pad = false;
  int64_t fixed_divisor = 0;  ///< Replaces each window's own divisor unless 0.

  /// Also checks that every window touches the input, without building the table.
  int64_t output_size(int64_t input_size) const;
  PoolAxis table(int64_t input_size) const;
  /// The same, in the memory that `axis` has.
  void fill_table(int64_t input_size, PoolAxis& axis) const;

  bool operator==(const WindowRule&) const = default;
};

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
  /// The axis that the spatial ones become when they are flattened into one.
  int flat_axis() const { return channels_first ? -1 : -2; }

  bool operator==(const SpatialAxes&) const = default;
};

/// The windows of a pooling op, whatever the sizes of its input.
struct PoolSpec {
  SpatialAxes axes;
  std::vector<WindowRule> rules;  ///< One for each spatial axis.

  Shape output_shape(const Shape& input) const;
  PoolGeometry geometry(const Shape& input) const;
  /// The same, in the memory that `result` has.
  void fill_geometry(const Shape& input, PoolGeometry& result) const;

  bool operator==(const PoolSpec&) const = default;
};

/// The windows of a channels-last convolution, whose kernel is (sets..., taps..., channels / groups, filters).
struct ConvSpec {
  std::vector<WindowAxis> window_axes;
  int64_t groups = 1;

  int rank() const { return static_cast<int>(window_axes.size()); }
  /// The kernel's leading axes. It has some only under vmap, with one set of weights for each slice.
  Shape sets(const Shape& kernel) const { return kernel.slice(0, kernel.rank() - rank() - 2); }
  Shape output_shape(const Shape& input, const Shape& kernel) const;
  ConvGeometry geometry(const Shape& input, const Shape& kernel) const;

  bool operator==(const ConvSpec&) const = default;
};

}  // namespace tarn
