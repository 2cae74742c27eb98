// Pooling and resizing over axes whose sizes only the runtime knows. The graph itself works out the table of windows.

#include <limits>

#include "backends/support/fail.hpp"
#include "framework/formats/onnx/ops.hpp"

namespace tarn::onnx {
namespace {

/// An int64 value of the graph, with arithmetic that adds nodes. Division is of numbers that are not negative.
class Whole {
 public:
  Whole(Graph& graph, Value value) : g_(&graph), value_(std::move(value)) {}

  const Value& value() const { return value_; }
  Whole number(int64_t n) const { return {*g_, g_->number(static_cast<double>(n), DType::int64)}; }
  Whole operator+(const Whole& other) const { return with("Add", other); }
  Whole operator-(const Whole& other) const { return with("Sub", other); }
  Whole operator*(const Whole& other) const { return with("Mul", other); }
  Whole operator/(const Whole& other) const { return with("Div", other); }
  Whole ceil_divided(const Whole& divisor) const { return (*this + divisor - number(1)) / divisor; }
  Whole with(const char* op, const Whole& other) const { return {*g_, g_->node(op, {value_, other.value_})}; }
  /// 0, 1, ... up to this number, as a column or a row.
  Whole range(bool is_column) const {
    const Value all = g_->node("Range", {number(0).value_, value_, number(1).value_});
    return {*g_, g_->reshape(all, is_column ? Shape{-1, 1} : Shape{1, -1})};
  }
  Value lies_in(const Whole& first, const Whole& end) const {
    const Value has_begun = g_->node("LessOrEqual", {first.value_, value_}, {}, DType::boolean);
    return g_->node("And", {has_begun, g_->node("Less", {value_, end.value_}, {}, DType::boolean)});
  }

 private:
  Graph* g_;
  Value value_;
};

Whole size_along(Graph& g, const Value& x, int64_t axis) {
  return {
      g, g.node("Gather", {g.node("Shape", {x}, {}, DType::int64), g.number(static_cast<double>(axis), DType::int64)})};
}

/// Each is (windows, taps).
struct FreeTable {
  Whole elements;
  Value is_real;
  Value is_counted;  ///< In an average's divisor.
};

FreeTable sliding_table(Graph& g, const WindowRule& rule, const Whole& size) {
  const WindowAxis& window = rule.window_axis;
  const Whole zero = size.number(0);
  const Whole one = size.number(1);
  const Whole stride = size.number(window.stride);
  const Whole extent = size.number(window.extent());
  const auto [before, after] = [&] {
    if (window.mode != Padding::Mode::same) {
      const Margins margins = window.margins(1);
      return std::pair(size.number(margins.before), size.number(margins.after));
    }
    const Whole total = ((size.ceil_divided(stride) - one) * stride + extent - size).with("Max", zero);
    const Whole half = total / size.number(2);
    return std::pair(half, total - half);
  }();
  const Whole room = size + before + after - extent;
  Whole count = room / stride + one;
  if (window.ceil_mode && window.mode != Padding::Mode::same) {
    const Whole last = room.ceil_divided(stride);
    count = last + Whole(g, g.cast((last * stride).lies_in(zero, size + before), DType::int64));
  }
  const Whole taps = size.number(window.size).range(false) * size.number(window.dilation);
  const Whole elements = count.range(true) * stride - before + taps;
  const Value is_real = elements.lies_in(zero, size);
  return {elements, is_real, rule.count_include_pad ? elements.lies_in(zero - before, size + after) : is_real};
}

FreeTable adaptive_table(const WindowRule& rule, const Whole& size) {
  const Whole one = size.number(1);
  const Whole count = rule.outputs == keep_size ? size : size.number(rule.outputs);
  const Whole numbers = count.range(true);
  const Whole starts = numbers * size / count;
  const Whole ends = ((numbers + one) * size).ceil_divided(count);
  const Whole elements = starts + (size.ceil_divided(count) + one).range(false);
  const Value is_real = elements.lies_in(starts, ends);
  return {elements, is_real, is_real};
}

}  // namespace

Value pooled_at_free_sizes(Graph& g, Value x, const PoolSpec& spec, bool is_max) {
  constexpr int64_t first_spatial_axis = 2;
  for (int64_t number = 0; number < spec.axes.rank; ++number) {
    const WindowRule& rule = spec.rules[number];
    if (rule.kind == WindowRule::Kind::fractional) fail("fractional windows need fixed sizes; {}", fixed_sizes_advice);
    const int64_t axis = first_spatial_axis + number;
    const Whole size = size_along(g, x, axis);
    const bool is_sliding = rule.kind == WindowRule::Kind::sliding;
    const FreeTable table = is_sliding ? sliding_table(g, rule, size) : adaptive_table(rule, size);
    const Whole inside = table.elements.with("Max", size.number(0)).with("Min", size - size.number(1));
    const Value windows = g.node("Gather", {x, inside.value()}, {{"axis", axis}});

    // In ONNX's Reshape, 0 keeps a size.
    const Value table_shape = g.integers(join({0, 0}, Integers(spec.axes.rank - 1 - number, 1)).sizes());
    const Value background = g.number(is_max ? -std::numeric_limits<double>::infinity() : 0, x.dtype);
    const Value kept =
        g.node("Where", {g.node("Reshape", {table.is_real, table_shape}), windows, background}, {}, x.dtype);
    const Attribute drop_axis{"keepdims", int64_t{0}};
    if (is_max) {
      x = g.node("ReduceMax", {kept}, {{"axes", Integers{axis + 1}}, drop_axis});
      continue;
    }
    const Value counted = g.cast(g.node("Reshape", {table.is_counted, table_shape}), x.dtype);
    const Value divisors = rule.fixed_divisor != 0 ? g.number(static_cast<double>(rule.fixed_divisor), x.dtype)
                                                   : g.node("ReduceSum", {counted, g.integers({1})}, {drop_axis});
    x = g.node("Div", {g.node("ReduceSum", {kept, g.integers({axis + 1})}, {drop_axis}), divisors});
  }
  return x;
}

Value nearest_at_free_size(Graph& g, const Value& x, int64_t outputs) {
  const Whole size = size_along(g, x, 1);
  const Whole two = size.number(2);
  const Whole count = size.number(outputs);
  const Whole sources = (count.range(false) * two + size.number(1)) * size / (two * count);
  return g.node("Gather", {x, g.reshape(sources.value(), Shape{-1})}, {{"axis", int64_t{1}}});
}

}  // namespace tarn::onnx
