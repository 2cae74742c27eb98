#pragma once

// What kernels are told about their operands. Sizes and offsets count elements. In names, a cell is one spatial
// position (a pixel or a voxel), and a tap is one position of a kernel or window.

#include <tarn/shape.hpp>

#include <array>
#include <vector>

namespace tarn {

/// The input positions that one output reads along one axis, without any that lie in the padding.
struct Window {
  int64_t start = 0;
  int64_t count = 1;
  int64_t divisor = 1;  ///< An average divides by the product of its three axes' divisors.

  friend bool operator==(const Window&, const Window&) = default;
};

/// The windows of one axis, as a table. Pooling 5 inputs with size 3, stride 2 and padding 1 gives
///
///     output   0  1  2
///     start    0  1  3
///     count    2  3  2
struct PoolAxis {
  int64_t input_size = 1;
  int64_t step = 1;                       ///< The dilation: the distance between a window's taps.
  std::vector<Window> windows{Window{}};  ///< One per output. With step 1, starts and ends never decrease.

  int64_t output_size() const { return static_cast<int64_t>(windows.size()); }
};

/// Pooling of (batch, depth, height, width, channels). Lower ranks have leading axes of size 1, and channels-first
/// data has its channels folded into the batch.
struct PoolGeometry {
  int64_t batch = 1;
  int64_t channels = 1;
  std::array<PoolAxis, 3> axes{};

  int64_t input_cells() const { return axes[0].input_size * axes[1].input_size * axes[2].input_size; }
  int64_t output_cells() const { return axes[0].output_size() * axes[1].output_size() * axes[2].output_size(); }
};

/// Output o and tap t read input o * stride + t * dilation - pad, which counts as zero outside the input.
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  /// Whether the padding lies all in front, so that no output may depend on a later input.
  bool is_causal() const {
    const int64_t reach = (kernel - 1) * dilation;
    return reach > 0 && pad == reach && (output - 1) * stride < input;
  }
};

/// Convolution of (sets, batch, depth, height, width, channels) with (sets, taps..., channels / groups, filters).
/// Each set has its own weights; there is more than one only under vmap.
struct ConvGeometry {
  int64_t sets = 1;
  int64_t batch = 1;
  int64_t channels = 1;
  int64_t filters = 1;
  int64_t groups = 1;
  std::array<ConvAxis, 3> axes{};

  int64_t input_cells() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_cells() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t group_channels() const { return channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  int64_t kernel_size() const { return taps() * group_channels() * filters; }
};

/// `batch` products of (rows, depth) by (depth, columns). A transposed operand has its two axes swapped in
/// memory.
struct MatmulGeometry {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};

/// A tensor seen as (outer, size, inner), around the axis that a kernel works on.
struct AxisSplit {
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

/// Around the axes from `first` up to, and without, `last`: (2, 3, 4, 5) split at 1 and 3 is {2, 12, 5}.
AxisSplit split_at(const Shape& shape, int first, int last);

/// Where the elements of a block lie in a buffer: element (i, j) is at offset + i * strides[0] + j * strides[1].
/// A stride may be zero or negative.
struct Layout {
  int64_t offset = 0;
  std::vector<int64_t> strides{};
};

/// The layout that reads `shape` as if it were broadcast to `target`: (3, 1) as (2, 3, 4) has strides {0, 1, 0}.
Layout broadcast_layout(const Shape& shape, const Shape& target);

}  // namespace tarn
