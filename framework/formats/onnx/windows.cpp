// Convolution and pooling. ONNX has them channels-first, and its runtimes cancel the transposes around them.

#include <tarn/ops.hpp>

#include <numeric>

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

  void add(const WindowAxis& window_axis, int64_t inputs, int64_t outputs) {
    sizes.push_back(window_axis.size);
    strides.push_back(window_axis.stride);
    dilations.push_back(window_axis.dilation);
    before.push_back(window_axis.margins(inputs).before);
    after.push_back(
        std::max<int64_t>((outputs - 1) * window_axis.stride + window_axis.extent() - before.back() - inputs, 0));
  }

  std::vector<Attribute> attributes(bool with_dilations) const {
    std::vector<Attribute> all{{"kernel_shape", sizes}, {"strides", strides}, {"pads", join(before, after).sizes()}};
    if (with_dilations) all.push_back({"dilations", dilations});
    return all;
  }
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
  Tensor factors = Tensor::scalar(1, DType::float64, Device::host());
  for (const PoolAxis& table : tables) {
    std::vector<double> own;
    for (const Window& window : table.windows) {
      own.push_back(static_cast<double>(sliding ? window.count : 1) / static_cast<double>(window.divisor));
    }
    factors = ops::expand_dims(factors, -1) * Tensor({table.output_size()}, own, Device::host());
  }
  const Value y = sliding ? g.node("AveragePool", {x}, sliding->attributes(false)) : gathered(g, x, tables, false);
  return ops::min(ops::equal(factors, 1)).item<bool>() ? y : g.node("Mul", {y, g.constant(factors.to(x.dtype))});
}

}  // namespace

Values translate_pool(const Call& call, const ir::Pool& pool) {
  Graph& g = call.graph;
  const PoolGeometry geometry = pool.spec.geometry(call.first_shape);
  const std::span<const PoolAxis> tables = std::span(geometry.axes).last(pool.spec.axes.rank);
  const std::optional<Sliding> sliding = as_sliding(pool.spec, tables);
  const ChannelsFirst layout(call, pool.spec.axes);
  const Value x = layout.input();
  if (pool.mode == ir::PoolMode::average) return {layout.output(averaged(g, x, tables, sliding))};
  if (pool.mode == ir::PoolMode::lp) {
    const Value sums = averaged(g, g.node("Pow", {g.node("Abs", {x}), g.number(pool.power, x.dtype)}), tables, sliding);
    return {layout.output(g.node("Pow", {sums, g.number(1 / pool.power, x.dtype)}))};
  }
  Values results{
      layout.output(sliding ? g.node("MaxPool", {x}, sliding->attributes(true)) : gathered(g, x, tables, true))};
  if (call.outputs.size() > 1) results.push_back(layout.output(first_maxima(g, x, tables)));
  return results;
}

Value translate_conv(const Call& call, const ConvSpec& spec, bool is_forward) {
  Graph& g = call.graph;
  const int rank = spec.rank();
  if (std::ssize(call.input_shapes[1].fixed) > rank + 2) fail("ONNX has no convolution with a kernel for each sample");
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
  std::vector<Attribute> attributes = sliding.attributes(true);
  attributes.insert(attributes.end(), {Attribute{"group", spec.groups}});

  // Both of ONNX's convolutions take (filters, channels of a group, taps...).
  Integers order = moved(rank + 2, rank + 1, 0);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  const ChannelsFirst layout(call, axes);
  Values inputs = call.inputs;
  inputs[0] = layout.input();
  const Tensor& kernel = call.constants[1];
  inputs[1] = kernel.defined() ? g.constant(ops::transpose(kernel, order)) : g.transpose(inputs[1], order);
  Value y = g.node(is_forward ? "Conv" : "ConvTranspose", inputs, attributes);
  if (!is_forward && unreached != Integers(unreached.size())) y = g.node("Pad", {y, g.integers(unreached)});
  return layout.output(y);
}

}  // namespace tarn::onnx
