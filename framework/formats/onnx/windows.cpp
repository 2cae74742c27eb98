// Convolution and pooling. ONNX has them channels-first, and its runtimes cancel the transposes around them.

#include <tarn/ops.hpp>

#include <numeric>

#include "backends/support/fail.hpp"
#include "framework/formats/onnx/ops.hpp"

namespace tarn::onnx {
namespace {

/// The order of `rank` axes in which one has moved.
Integers moved(int rank, int from, int to) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return axes;
}

/// Brings the first input to (batch, channels, spatial...), and results back from there.
class ChannelsFirst {
 public:
  ChannelsFirst(const Call& call, SpatialAxes axes)
      : call_(call), axes_(axes), is_flat_(call.first_shape.rank() == axes.rank + 2) {}

  Value input() const {
    const Shape& shape = call_.first_shape;
    const Value x = is_flat_
                        ? call_.inputs[0]
                        : call_.graph.reshape(call_.inputs[0], join({-1}, shape.from(shape.rank() - axes_.rank - 1)));
    return axes_.channels_first ? x : call_.graph.transpose(x, moved(axes_.rank + 2, axes_.rank + 1, 1));
  }

  bool has_free_sizes() const {
    for (int number = 0; number < axes_.rank; ++number) {
      if (!call_.input_shapes[0][axes_.spatial(number)].is_fixed()) return true;
    }
    return false;
  }

  Value output(const Value& y) const {
    const Value ordered = axes_.channels_first ? y : call_.graph.transpose(y, moved(axes_.rank + 2, 1, axes_.rank + 1));
    return is_flat_ ? ordered : call_.graph.reshape(ordered, call_.output_shapes[0]);
  }

 private:
  const Call& call_;
  SpatialAxes axes_;
  bool is_flat_;
};

/// Windows of one size at even steps, with the padding written out.
struct Sliding {
  Integers sizes, strides, dilations, before, after;
  bool pads_to_same = false;  ///< Leaves the padding to the runtime, since it depends on a free size.

  void add(const WindowAxis& window_axis, int64_t inputs, int64_t outputs) {
    sizes.push_back(window_axis.size);
    strides.push_back(window_axis.stride);
    dilations.push_back(window_axis.dilation);
    before.push_back(window_axis.margins(inputs).before);
    after.push_back(
        std::max<int64_t>((outputs - 1) * window_axis.stride + window_axis.extent() - before.back() - inputs, 0));
  }

  /// With the padding that holds for every size of the input. Nothing if ONNX has no such form.
  static std::optional<Sliding> at_free_sizes(const std::vector<WindowAxis>& window_axes) {
    Sliding sliding;
    bool are_all_same = true;
    for (const WindowAxis& axis : window_axes) {
      if (axis.ceil_mode) return std::nullopt;
      sliding.add(axis, 1, 1);
      sliding.after.back() = axis.margins(1).after;
      sliding.pads_to_same = sliding.pads_to_same || (axis.mode == Padding::Mode::same && axis.stride > 1);
      // Runtimes refuse "same" with gaps.
      are_all_same = are_all_same && axis.mode == Padding::Mode::same && axis.dilation == 1;
    }
    if (sliding.pads_to_same && !are_all_same) return std::nullopt;
    return sliding;
  }

  /// OpenCV 4 miscomputes uneven padding in 1D, so that becomes one row in 2D. A kernel must have that row already.
  Value apply(Graph& g, const char* op, Values inputs, std::vector<Attribute> attributes = {}) const {
    if (becomes_row()) {
      const Sliding row{{1, sizes[0]}, {1, strides[0]}, {1, dilations[0]}, {0, before[0]}, {0, after[0]}};
      const Value row_axis = g.integers({2});
      inputs[0] = g.node("Unsqueeze", {inputs[0], row_axis});
      return g.node("Squeeze", {row.apply(g, op, inputs, attributes), row_axis});
    }
    attributes.push_back({"kernel_shape", sizes});
    attributes.push_back({"strides", strides});
    attributes.push_back(pads_to_same ? Attribute{"auto_pad", "SAME_UPPER"}
                                      : Attribute{"pads", join(before, after).sizes()});
    if (has_gaps()) attributes.push_back({"dilations", dilations});
    return g.node(op, inputs, attributes);
  }

  bool becomes_row() const { return sizes.size() == 1 && !pads_to_same && before != after; }
  bool has_gaps() const { return dilations != Integers(dilations.size(), 1); }
};

/// Nothing if the windows are uneven, or have more padding than runtimes accept.
std::optional<Sliding> as_sliding(const PoolSpec& spec, std::span<const PoolAxis> tables) {
  Sliding sliding;
  for (size_t axis = 0; axis < tables.size(); ++axis) {
    const PoolAxis& table = tables[axis];
    const bool is_sliding = spec.rules[axis].kind == WindowRule::Kind::sliding;
    const int64_t size = table.windows[0].count;
    const WindowAxis window_axis = is_sliding
                                       ? spec.rules[axis].window_axis
                                       : WindowAxis{size, table.output_size() > 1 ? table.windows[1].start : size};
    if (window_axis.stride < 1 || (!is_sliding && window_axis.output_size(table.input_size) != table.output_size())) {
      return std::nullopt;
    }
    for (int64_t i = 0; !is_sliding && i < table.output_size(); ++i) {
      if (table.windows[i].start != i * window_axis.stride || table.windows[i].count != size) return std::nullopt;
    }
    sliding.add(window_axis, table.input_size, table.output_size());
    if (std::max(sliding.before.back(), sliding.after.back()) >= window_axis.size) return std::nullopt;
  }
  return sliding;
}

/// (windows, taps) of elements. A short window repeats its last element, and `is_real` tells which taps are its own.
struct Taps {
  Tensor elements;
  Tensor is_real;

  explicit Taps(const PoolAxis& table) {
    int64_t longest = 1;
    for (const Window& window : table.windows) longest = std::max(longest, window.count);
    Integers places;
    std::vector<bool> flags;
    for (const Window& window : table.windows) {
      for (int64_t tap = 0; tap < longest; ++tap) {
        places.push_back(window.start + std::min(tap, window.count - 1) * table.step);
        flags.push_back(tap < window.count);
      }
    }
    elements = Tensor({table.output_size(), longest}, places, Device::host());
    is_real = Tensor(elements.shape(), flags, Device::host());
  }
};

/// The maximum or the sum of any windows, one axis after the other.
Value gathered(Graph& g, Value x, std::span<const PoolAxis> tables, bool is_max) {
  for (int64_t axis = 0; axis < std::ssize(tables); ++axis) {
    const Taps taps(tables[axis]);
    x = g.node("Gather", {x, g.constant(taps.elements)}, {{"axis", axis + 2}});
    if (is_max) {
      x = g.node("ReduceMax", {x}, {{"axes", Integers{axis + 3}}, {"keepdims", int64_t{0}}});
      continue;
    }
    const Tensor mask = ops::reshape(taps.is_real, join(taps.elements.shape(), Integers(tables.size() - 1 - axis, 1)));
    x = g.node("ReduceSum",
               {g.node("Where", {g.constant(mask), x, g.number(0, x.dtype)}, {}, x.dtype), g.integers({axis + 3})},
               {{"keepdims", int64_t{0}}});
  }
  return x;
}

/// Whether the windows are few and without gaps, so that each can be cut out. OpenCV 4 reads that, and no gather.
bool can_be_sliced(std::span<const PoolAxis> tables) {
  constexpr int64_t most_slices = 64;
  return std::ranges::all_of(
      tables, [](const PoolAxis& table) { return table.step == 1 && table.output_size() <= most_slices; });
}

/// MaxPool or AveragePool of each window's real elements, one axis after the other.
Value sliced(Graph& g, Value x, std::span<const PoolAxis> tables, const char* op) {
  for (int64_t number = 0; number < std::ssize(tables); ++number) {
    const int64_t axis = number + 2;
    Values parts;
    for (const Window& window : tables[number].windows) {
      const Value part = g.node(
          "Slice", {x, g.integers({window.start}), g.integers({window.start + window.count}), g.integers({axis})});
      Integers sizes(tables.size(), 1);
      sizes[number] = window.count;
      parts.push_back(g.node(op, {part}, {{"kernel_shape", sizes}}));
    }
    x = g.node("Concat", parts, {{"axis", axis}});
  }
  return x;
}

/// The flat element of each window's first maximum.
Value first_maxima(Graph& g, const Value& x, std::span<const PoolAxis> tables) {
  Tensor elements = ops::zeros({1, 1}, DType::int64, Device::host());
  Shape pooled;
  for (const PoolAxis& table : tables) {
    const Tensor own = Taps(table).elements;
    elements = ops::reshape(elements, {elements.shape()[0], 1, -1, 1}) * table.input_size +
               ops::reshape(own, {1, table.output_size(), 1, -1});
    pooled.push_back(table.output_size());
    elements = ops::reshape(elements, {pooled.size(), -1});
  }
  // In ONNX's Reshape, 0 keeps a size.
  const Value windows =
      g.node("Gather", {g.node("Reshape", {x, g.integers({0, 0, -1})}), g.constant(elements)}, {{"axis", int64_t{2}}});
  const Value tap = g.node("ArgMax", {windows}, {{"axis", int64_t{3}}, {"keepdims", int64_t{0}}}, DType::int64);
  const Value place =
      g.node("Add", {tap, g.constant(ops::arange(pooled.size(), DType::int64, Device::host()) * elements.shape()[1])});
  const Value element = g.node("Gather", {g.constant(ops::reshape(elements, {-1})), place});
  return g.cast(g.node("Reshape", {element, g.integers(join({0, 0}, pooled).sizes())}), DType::int32);
}

/// Each window's sum over its divisor. ONNX's own average divides by the number of real elements.
Value averaged(Graph& g, const Value& x, std::span<const PoolAxis> tables, const std::optional<Sliding>& sliding) {
  const bool is_sum = !sliding && !can_be_sliced(tables);
  Tensor factors = Tensor::scalar(1, DType::float64, Device::host());
  for (const PoolAxis& table : tables) {
    std::vector<double> own;
    for (const Window& window : table.windows) {
      own.push_back(static_cast<double>(is_sum ? 1 : window.count) / static_cast<double>(window.divisor));
    }
    factors = ops::expand_dims(factors, -1) * Tensor({table.output_size()}, own, Device::host());
  }
  Value y;
  if (sliding) {
    y = sliding->apply(g, "AveragePool", {x});
  } else {
    y = is_sum ? gathered(g, x, tables, false) : sliced(g, x, tables, "AveragePool");
  }
  return ops::min(ops::equal(factors, 1)).item<bool>() ? y : g.node("Mul", {y, g.constant(factors.to(x.dtype))});
}

Value pooled_at_fixed_sizes(Graph& g, const Value& x, const PoolSpec& spec, std::span<const PoolAxis> tables,
                            bool is_max) {
  const std::optional<Sliding> sliding = as_sliding(spec, tables);
  if (!is_max) return averaged(g, x, tables, sliding && sliding->has_gaps() ? std::nullopt : sliding);
  if (sliding) return sliding->apply(g, "MaxPool", {x});
  return can_be_sliced(tables) ? sliced(g, x, tables, "MaxPool") : gathered(g, x, tables, true);
}

/// ONNX's own pooling, if that is the same at every size.
std::optional<Value> plainly_pooled(Graph& g, const Value& x, const PoolSpec& spec, bool is_max) {
  std::vector<WindowAxis> window_axes;
  for (const WindowRule& rule : spec.rules) {
    const WindowAxis& axis = rule.window_axis;
    const bool is_padded_too_far = std::max(axis.margins(1).before, axis.margins(1).after) >= axis.size;
    const bool has_own_divisor = !is_max && (rule.fixed_divisor != 0 || rule.count_include_pad || axis.dilation > 1);
    if (rule.kind != WindowRule::Kind::sliding || is_padded_too_far || has_own_divisor) return std::nullopt;
    if (axis.mode == Padding::Mode::same && axis.size < axis.stride) return std::nullopt;
    window_axes.push_back(axis);
  }
  const std::optional<Sliding> sliding = Sliding::at_free_sizes(window_axes);
  if (!sliding) return std::nullopt;
  return sliding->apply(g, is_max ? "MaxPool" : "AveragePool", {x});
}

}  // namespace

Values translate_pool(const Call& call, const ir::Pool& pool) {
  Graph& g = call.graph;
  const PoolGeometry geometry = pool.spec.geometry(call.first_shape);
  const std::span<const PoolAxis> tables = std::span(geometry.axes).last(pool.spec.axes.rank);
  const ChannelsFirst layout(call, pool.spec.axes);
  const auto pooled = [&](const Value& values, bool is_max) {
    if (!layout.has_free_sizes()) return pooled_at_fixed_sizes(g, values, pool.spec, tables, is_max);
    const std::optional<Value> plain = plainly_pooled(g, values, pool.spec, is_max);
    return plain ? *plain : pooled_at_free_sizes(g, values, pool.spec, is_max);
  };
  const Value x = layout.input();
  if (pool.mode == ir::PoolMode::average) return {layout.output(pooled(x, false))};
  if (pool.mode == ir::PoolMode::lp) {
    const Value sums = pooled(g.node("Pow", {g.node("Abs", {x}), g.number(pool.power, x.dtype)}), false);
    return {layout.output(g.node("Pow", {sums, g.number(1 / pool.power, x.dtype)}))};
  }
  Values results{layout.output(pooled(x, true))};
  if (call.outputs.size() == 1) return results;
  if (layout.has_free_sizes()) fail("the places of maxima need fixed sizes; {}", fixed_sizes_advice);
  results.push_back(layout.output(first_maxima(g, x, tables)));
  return results;
}

Value translate_conv(const Call& call, const ConvSpec& spec, bool is_forward) {
  Graph& g = call.graph;
  const int rank = spec.rank();
  if (call.input_shapes[1].rank() > rank + 2) fail("ONNX has no convolution with a kernel for each sample");
  const SpatialAxes axes{rank, false};
  const Shape wide = axes.spatial_sizes(is_forward ? call.first_shape : call.outputs[0].shape);
  const Shape narrow = axes.spatial_sizes(is_forward ? call.outputs[0].shape : call.first_shape);
  Sliding sliding;
  Integers unreached(2 * rank + 4);  // Elements at the end that no window covers, as Pad lists them.
  for (int axis = 0; axis < rank; ++axis) {
    const WindowAxis& window_axis = spec.window_axes[axis];
    sliding.add(window_axis, wide[axis], narrow[axis]);
    unreached[rank + 4 + axis] = std::max<int64_t>(
        wide[axis] + sliding.before[axis] - (narrow[axis] - 1) * window_axis.stride - window_axis.extent(), 0);
  }
  const ChannelsFirst layout(call, axes);
  if (is_forward && layout.has_free_sizes()) {
    const std::optional<Sliding> at_any_size = Sliding::at_free_sizes(spec.window_axes);
    if (!at_any_size)
      fail("ONNX cannot pad a free size to \"same\" with both strides and dilation; {}", fixed_sizes_advice);
    sliding = *at_any_size;
  }

  // Both of ONNX's convolutions take (filters, channels of a group, taps...).
  Integers order = moved(rank + 2, rank + 1, 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  Values inputs = call.inputs;
  inputs[0] = layout.input();
  const Tensor& kernel = call.constants[1];
  if (kernel.defined()) {
    const Tensor ordered = ops::transpose(kernel, order);
    inputs[1] = g.constant(sliding.becomes_row() ? ops::expand_dims(ordered, 2) : ordered);
  } else {
    inputs[1] = g.transpose(inputs[1], order);
    if (sliding.becomes_row()) inputs[1] = g.node("Unsqueeze", {inputs[1], g.integers({2})});
  }
  Value y = sliding.apply(g, is_forward ? "Conv" : "ConvTranspose", inputs, {{"group", spec.groups}});
  if (!is_forward && unreached != Integers(unreached.size())) y = g.node("Pad", {y, g.integers(unreached)});
  return layout.output(y);
}

}  // namespace tarn::onnx
