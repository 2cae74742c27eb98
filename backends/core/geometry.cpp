// Where the windows of pooling and convolution lie along one axis. Throughout, n is the input size, m the number of
// windows, and i the number of one window.

#include <algorithm>

#include <tarn/ir/windows.hpp>
#include "backends/core/layouts.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn {
namespace {

__extension__ using Wide = __int128;

/// Window i, clipped to the input. Its count is 0 if it touches no input.
///
/// With size 3, dilation 2 and padding 1, window 0 has its taps at -1, 1 and 3. The first is skipped, which leaves
/// start 1 and count 2. The divisor is 2, or 3 with `count_include_pad`.
Window sliding_window(const WindowAxis& window_axis, Margins margins, bool count_include_pad, int64_t n, int64_t i) {
  const int64_t origin = i * window_axis.stride - margins.before;
  const auto taps_before = [&](int64_t limit) {
    return limit <= origin ? 0 : std::min(window_axis.size, ceil_divide(limit - origin, window_axis.dilation));
  };
  const int64_t skipped = taps_before(0);
  const int64_t count = taps_before(n) - skipped;
  if (count < 1) return {0, 0, 0};
  return {origin + skipped * window_axis.dilation, count, count_include_pad ? taps_before(n + margins.after) : count};
}

/// From floor(i * n / m) up to ceil((i + 1) * n / m). Pooling 5 inputs to 3 gives [0, 2), [1, 4) and [3, 5).
Window adaptive_window(int64_t n, int64_t m, int64_t i) {
  const auto start = static_cast<int64_t>(Wide{i} * n / m);
  const auto end = static_cast<int64_t>((Wide{i + 1} * n + m - 1) / m);
  return {start, end - start, end - start};
}

/// Windows of one size, spread evenly. The first starts at 0 and the last ends with the input.
Window fractional_window(int64_t n, int64_t m, int64_t size, int64_t i) {
  const int64_t room = n - size;
  if (i == m - 1) return {room, size, size};
  return {static_cast<int64_t>((Wide{i} * room + room / 2) / (m - 1)) - room / 2 / (m - 1), size, size};
}

/// Window i of m, which must touch the input.
Window touching_window(const WindowAxis& window_axis, Margins margins, bool count_include_pad, int64_t n, int64_t m,
                       int64_t i) {
  const Window window = sliding_window(window_axis, margins, count_include_pad, n, i);
  if (window.count > 0) return window;
  fail("window {} of {} touches no input: size {}, stride {}, dilation {}, padding [{}, {}], input size {}", i, m,
       window_axis.size, window_axis.stride, window_axis.dilation, margins.before, margins.after, n);
}

void check_windows_touch_input(const WindowAxis& window_axis, int64_t n, int64_t m) {
  // Inferring a shape must be quick whatever the sizes; a later window is checked when its table is made.
  constexpr int64_t most_tried = 1 << 16;
  const Margins margins = window_axis.margins(n);
  const auto check = [&](int64_t i) { touching_window(window_axis, margins, false, n, m, i); };
  check(0);
  check(m - 1);
  // A window between those two can miss the input only by stepping over it, which depends on its start modulo the
  // dilation. Only n remainders hit, so n + 1 windows show either a miss or the whole cycle.
  if (window_axis.dilation > n) {
    for (int64_t i = 1; i < m && i <= std::min(n, most_tried); ++i) check(i);
  }
}

}  // namespace

AxisSplit split_at(const Shape& shape, int first, int last) {
  return {shape.size_of_axes(0, first), shape.size_of_axes(first, last), shape.size_of_axes(last, shape.rank())};
}

Layout broadcast_layout(const Shape& shape, const Shape& target) {
  Layout layout;
  set_broadcast(layout, shape, target);
  return layout;
}

void set_row_major(Layout& layout, const Shape& shape) {
  layout.offset = 0;
  layout.strides.assign(shape.rank(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) layout.strides[axis - 1] = layout.strides[axis] * shape[axis];
}

void set_broadcast(Layout& layout, const Shape& shape, const Shape& target) {
  layout.offset = 0;
  layout.strides.assign(target.rank(), 0);
  int64_t stride = 1;
  for (int back = 1; back <= shape.rank(); ++back) {
    if (shape[-back] != 1) layout.strides[target.rank() - back] = stride;
    stride *= shape[-back];
  }
}

int64_t WindowAxis::extent() const { return checked_add(checked_multiply(size - 1, dilation), 1); }

Margins WindowAxis::margins(int64_t input_size) const {
  if (mode == Padding::Mode::causal) return {extent() - 1, 0};
  if (mode != Padding::Mode::same) return listed;
  const int64_t last_start = (ceil_divide(input_size, stride) - 1) * stride;
  const int64_t total = std::max<int64_t>(checked_add(last_start - input_size, extent()), 0);
  return {total / 2, total - total / 2};
}

int64_t WindowAxis::output_size(int64_t input_size) const {
  if (input_size == unknown) return unknown;
  if (input_size == 0) fail("the input has a spatial axis of size 0");
  const Margins added = margins(input_size);
  const int64_t padded = checked_add(checked_add(input_size, added.before), added.after);
  if (extent() > padded) {
    fail("a window of {}{} is larger than the input of {}{}", extent(),
         dilation > 1 ? fmt::format(" (size {}, dilation {})", size, dilation) : "", input_size,
         padded > input_size ? fmt::format(" padded to {}", padded) : "");
  }
  const int64_t room = padded - extent();
  if (!ceil_mode || mode == Padding::Mode::same) return room / stride + 1;
  // Rounding up must not add a window that starts beyond the input.
  const int64_t last = ceil_divide(room, stride);
  return Wide{last} * stride >= input_size + added.before ? last : last + 1;
}

std::vector<WindowAxis> make_window_axes(int rank, std::string_view size_key, const Sizes& size, const Sizes& strides,
                                         const Sizes& dilation, const Padding& padding, bool ceil_mode) {
  if (rank < 1 || rank > 3) fail("expected 1 to 3 spatial axes, got {}", rank);
  const std::vector<int64_t> sizes = size.positive(rank, size_key);
  const std::vector<int64_t> steps = strides.empty() ? sizes : strides.positive(rank, "strides");
  const std::vector<int64_t> gaps = dilation.positive(rank, "dilation_rate");
  const std::vector<Margins> margins = padding.expanded(rank);
  std::vector<WindowAxis> window_axes(rank);
  for (int axis = 0; axis < rank; ++axis) {
    window_axes[axis] = {sizes[axis], steps[axis], gaps[axis], padding.mode(), margins[axis], ceil_mode};
  }
  return window_axes;
}

int64_t WindowRule::output_size(int64_t input_size) const {
  if (input_size == 0) fail("the input has a spatial axis of size 0");
  if (kind == Kind::sliding) {
    const int64_t count = window_axis.output_size(input_size);
    if (count != unknown) check_windows_touch_input(window_axis, input_size, count);
    return count;
  }
  if (kind == Kind::fractional && input_size != unknown && outputs - 1 > input_size - window_axis.size) {
    fail("{} windows of {} do not fit an input of {}", outputs, window_axis.size, input_size);
  }
  return outputs == keep_size ? input_size : outputs;
}

PoolAxis WindowRule::table(int64_t input_size) const {
  PoolAxis axis;
  fill_table(input_size, axis);
  return axis;
}

void WindowRule::fill_table(int64_t input_size, PoolAxis& axis) const {
  const int64_t count = output_size(input_size);
  const Margins margins = window_axis.margins(input_size);
  axis.input_size = input_size;
  axis.step = window_axis.dilation;
  axis.windows.resize(count);
  for (int64_t i = 0; i < count; ++i) {
    Window& window = axis.windows[i];
    switch (kind) {
      case Kind::sliding:
        window = touching_window(window_axis, margins, count_include_pad, input_size, count, i);
        break;
      case Kind::adaptive: window = adaptive_window(input_size, count, i); break;
      case Kind::fractional: window = fractional_window(input_size, count, window_axis.size, i); break;
    }
    if (fixed_divisor != 0) window.divisor = fixed_divisor;
  }
}

}  // namespace tarn
