#pragma once

// How options become windows along one axis. All of it is integer arithmetic, so no size is off by rounding.

#include <tarn/geometry.hpp>
#include <tarn/window.hpp>

namespace tarn {

/// A window that slides along one axis.
struct Slide {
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
};

/// One Slide per spatial axis, checked. Errors call the size `size_key`.
std::vector<Slide> make_slides(int rank, std::string_view size_key, const Sizes& size, const Sizes& strides,
                               const Sizes& dilation, const Padding& padding, bool ceil_mode = false);

/// Fills one axis's table of pooling windows.
struct WindowRule {
  enum class Kind {
    sliding,
    adaptive,   ///< Window i of m over n cells runs from floor(i * n / m) up to ceil((i + 1) * n / m).
    fractional  ///< Windows of `slide.size` cells, placed with the random offset u = 1/2.
  };
  Kind kind = Kind::sliding;
  Slide slide{};
  int64_t outputs = keep_size;  ///< For adaptive and fractional windows.
  bool count_include_pad = false;
  int64_t fixed_divisor = 0;  ///< Replaces each window's own divisor unless 0.

  /// Also checks that every window touches the input, without building the table.
  int64_t output_size(int64_t input_size) const;
  PoolAxis table(int64_t input_size) const;
};

}  // namespace tarn
