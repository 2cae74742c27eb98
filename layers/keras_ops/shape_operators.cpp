// Keras's operators that move elements.

#include "autograd/ops/common.hpp"
#include "autograd/ops/indices.hpp"
#include "layers/config/names.hpp"
#include "layers/keras_ops/item_key.hpp"
#include "layers/keras_ops/operators.hpp"

namespace tarn::keras_ops {
namespace {

/// An op of x and one option.
template <class Op, class Value>
Entry with_option(Op op, const char* key, const Value& usual) {
  return of_tensor("numpy", [=](Fields& fields) {
    const Value value = option(fields, key, usual);
    return [=](const Tensor& x) { return op(x, value); };
  });
}

Entry joining(Tensor (*op)(const Tensors&, int64_t)) {
  return of_operands("numpy", [op](Fields& fields) {
    if (is_given_as_null(fields, "axis")) fail("axis=null is not supported");
    const auto axis = option<int64_t>(fields, "axis", 0);
    return [=](const Operands& in) { return op(in.list(), axis); };
  });
}

/// Take and TakeAlongAxis. Negative indices count from the end, and without an axis x is flattened.
Entry gathering(Tensor (*op)(const Tensor&, const Tensor&, int64_t)) {
  return of_operands("numpy", [op](Fields& fields) {
    const auto axis = option<OptionalAxis>(fields, "axis", {});
    return [=](const Operands& in) {
      const Tensor x = axis ? in.x() : view_as(in.x(), {in.x().size()});
      const Tensor indices = as_indices(in.tensor(1, "indices"));
      const int64_t size = x.shape()[axis.value_or(0)];
      return op(x, ops::where(indices < 0 && indices >= -size, indices + size, indices), axis.value_or(0));
    };
  });
}

/// Without an axis, every axis of size 1 goes.
auto bind_squeeze(Fields& fields) {
  const auto axes = option<std::optional<Integers>>(fields, "axis", {});
  return [=](Tensor x) {
    const std::vector<bool> is_listed = (axes ? Axes(*axes) : Axes()).mask(x.shape());
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (is_listed[axis] && (axes || x.shape()[axis] == 1)) x = ops::squeeze(x, axis);
    }
    return x;
  };
}

/// Without an axis, every axis is reversed.
auto bind_flip(Fields& fields) {
  const auto axes = option<std::optional<Integers>>(fields, "axis", {});
  return [=](const Tensor& x) {
    std::vector<Slice> ranges;
    for (const bool is_listed : (axes ? Axes(*axes) : Axes()).mask(x.shape())) {
      ranges.push_back({.step = is_listed ? -1 : 1});
    }
    return ops::slice(x, ranges);
  };
}

auto bind_move_axis(Fields& fields) {
  const auto source = required<int64_t>(fields, "source");
  const auto destination = required<int64_t>(fields, "destination");
  return [=](const Tensor& x) { return ops::move_axis(x, source, destination); };
}

auto bind_broadcast(Fields& fields) {
  const auto shape = required<Shape>(fields, "shape");
  if (!shape.is_known()) fail("the shape to broadcast to needs every size, got {}", shape);
  return [=](const Tensor& x) { return ops::broadcast_to(x, shape); };
}

auto bind_repeat(Fields& fields) {
  const auto repeats = required<Integers>(fields, "repeats");
  const auto axis = option<OptionalAxis>(fields, "axis", {});
  return [=](const Tensor& x) { return ops::repeat(x, repeats, axis); };
}

/// From a count for both sides, or a pair.
Margins read_margins(const Config& width) {
  Integers counts;
  from_config(width, counts);
  if (counts.empty() || counts.size() > 2) fail("pad_width holds {}; expected one count or two", shown(width));
  return {counts.front(), counts.back()};
}

/// `pad_width` has one entry for all axes, or one for each.
auto bind_pad(Fields& fields) {
  const auto widths = required<Config>(fields, "pad_width");
  fields.unsupported("mode", "constant");
  std::vector<Margins> margins;
  if (widths.is_list() && !widths.items().empty() && widths.items()[0].is_list()) {
    for (const Config& width : widths.items()) margins.push_back(read_margins(width));
  } else if (!widths.is_null()) {
    margins.push_back(read_margins(widths));
  }
  return [=](const Operands& in) {
    const Tensor x = in.x();
    const Config& value = in.optional_value(1, "constant_values");
    return ops::pad(x, margins.size() == 1 ? std::vector(x.rank(), margins[0]) : margins,
                    value.is_null() ? 0 : value.as_number());
  };
}

Function bind_split(Fields& fields) {
  const auto parts = required<Sizes>(fields, "indices_or_sections");
  const auto axis = option<int64_t>(fields, "axis", 0);
  return [=](const Operands& in) { return ops::split(in.x(), parts, axis); };
}

Tensor call_get_item(const Operands& in) {
  const Tensor x = in.x();
  const std::vector<TensorIndex> indices = read_item_key(in.value(1, "key"));
  const int64_t* sample = indices.empty() ? nullptr : std::get_if<int64_t>(&indices[0].entry);
  if (sample == nullptr || *sample < 0) return ops::get_item(x, indices);
  // A gather on the batch axis can be exported to ONNX, and a slice cannot.
  return ops::get_item(ops::take(x, Tensor({}, Integers{*sample}, x.device())), {indices.begin() + 1, indices.end()});
}

}  // namespace

void add_shape_operators(Table& table) {
  table["Reshape"] = with_option([](const Tensor& x, const Integers& shape) { return ops::reshape(x, shape); },
                                 "newshape", Integers());
  table["Transpose"] =
      with_option([](const Tensor& x, const Integers& axes) { return ops::transpose(x, axes); }, "axes", Integers());
  table["ExpandDims"] =
      with_option([](const Tensor& x, int64_t axis) { return ops::expand_dims(x, axis); }, "axis", int64_t{0});
  table["Tile"] = with_option([](const Tensor& x, const Integers& repeats) { return ops::tile(x, repeats); }, "repeats",
                              Integers());
  table["Squeeze"] = of_tensor("numpy", bind_squeeze);
  table["Flip"] = of_tensor("numpy", bind_flip);
  table["Moveaxis"] = of_tensor("numpy", bind_move_axis);
  table["BroadcastTo"] = of_tensor("numpy", bind_broadcast);
  table["Repeat"] = of_tensor("numpy", bind_repeat);
  table["Pad"] = of_operands("numpy", bind_pad);
  table["Concatenate"] = joining(ops::concatenate);
  table["Stack"] = joining(ops::stack);
  table["Split"] = {"numpy", bind_split};
  table["GetItem"] = plain("numpy", call_get_item);
  table["Take"] = gathering(ops::take);
  table["TakeAlongAxis"] = gathering(ops::take_along_axis);
}

}  // namespace tarn::keras_ops
