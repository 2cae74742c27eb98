// Operators that make tensors, or move their elements.

#include <cmath>
#include <numeric>

#include "autograd/ops/common.hpp"
#include "autograd/ops/resample.hpp"
#include "backends/support/arithmetic.hpp"
#include "layers/config/names.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

/// Of a list that is worked out on the host.
constexpr double longest_list = 1 << 24;

Integers required_list(NodeCall& node, const char* key, size_t input) {
  std::optional<Integers> listed = node.integers(key, input);
  if (!listed) fail("{} is missing", key);
  return *listed;
}

/// The listed axes, or else the first `count`.
Integers axes_or_first(NodeCall& node, size_t input, size_t count) {
  Integers first(count);
  std::iota(first.begin(), first.end(), 0);
  Integers axes = node.integers("axes", input).value_or(first);
  if (axes.size() != count) fail("there are {} axes for {} ranges", axes.size(), count);
  return axes;
}

Shape listed_shape(const Integers& sizes) {
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    fail("the shape {} has a negative size", to_config(sizes).dump());
  }
  return sizes;
}

Tensor shape_of_input(NodeCall& node) {
  const Shape shape = node.tensor(0).shape();
  const auto place = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank()));
  };
  const int first = place(node.integer("start", 0));
  const int end = std::max(first, place(node.integer("end", shape.rank())));
  return {{end - first}, shape.slice(first, end).sizes(), Device::host()};
}

Tensor constant_of_shape(NodeCall& node) {
  const auto described = node.attribute<Config>("value", {});
  const Tensor value = described.is_null() ? Tensor::scalar(0) : described_tensor(described);
  const Tensor one = ops::reshape(value, {}).to(is_floating(value.dtype()) ? node.float_type : value.dtype());
  return ops::broadcast_to(one.to(node.device), listed_shape(node.integers(0)));
}

Tensor stepped_range(NodeCall& node) {
  const auto number = [&](size_t input) {
    if (node.tensor(input).size() != 1) fail("input {} is not one number", input);
    return node.numbers(input)[0];
  };
  const double count = std::max(std::ceil((number(1) - number(0)) / number(2)), 0.0);
  if (!(count <= longest_list)) fail("the range has {} elements; the limit is {}", count, longest_list);
  return ops::arange(static_cast<int64_t>(count), node.tensor(0).dtype(), node.device) * node.tensor(2) +
         node.tensor(0);
}

Tensor with_listed_shape(NodeCall& node) {
  const Tensor x = node.tensor(0);
  Integers sizes = node.integers(1);
  const bool keeps_zeros = node.flag("allowzero");
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 0 && !keeps_zeros) sizes[axis] = x.shape()[axis];
  }
  return ops::reshape(x, sizes);
}

Tensor as_matrix(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int64_t axis = node.integer("axis", 1);
  const int place = axis == x.rank() ? x.rank() : x.shape().resolve_axis(axis);
  return ops::reshape(x, {x.shape().slice(0, place).size(), x.shape().from(place).size()});
}

Tensor squeezed(NodeCall& node) {
  Tensor x = node.tensor(0);
  const std::optional<Integers> axes = node.integers("axes", 1);
  const std::vector<bool> is_listed = (axes ? Axes(*axes) : Axes()).mask(x.shape());
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (is_listed[axis] && (axes || x.shape()[axis] == 1)) x = ops::squeeze(x, axis);
  }
  return x;
}

Tensor unsqueezed(NodeCall& node) {
  Tensor x = node.tensor(0);
  const Integers axes = required_list(node, "axes", 1);
  const std::vector<bool> is_new = Axes(axes).mask(Integers(x.rank() + axes.size(), 1));
  for (int axis = 0; axis < std::ssize(is_new); ++axis) {
    if (is_new[axis]) x = ops::expand_dims(x, axis);
  }
  return x;
}

/// Sizes of 1 broadcast along the other axes, for the class token of a graph whose batch has been freed.
Tensor joined_along_axis(NodeCall& node) {
  Tensors parts = node.all_tensors();
  const int64_t axis = node.integer("axis", 1);
  Shape others;
  for (const Tensor& part : parts) others = broadcast_shapes(others, part.shape().with(node.work_along(part, axis), 1));
  for (Tensor& part : parts) part = ops::broadcast_to(part, others.with(axis, part.shape()[axis]));
  return ops::concatenate(parts, axis);
}

Tensors parts_along_axis(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int axis = node.work_along(x, node.integer("axis", 0));
  const int64_t size = x.shape()[axis];
  const int64_t count = node.integer("num_outputs", static_cast<int64_t>(node.output_count));
  if (count != static_cast<int64_t>(node.output_count))
    fail("num_outputs is {} for {} outputs", count, node.output_count);
  Integers even(count, (size + count - 1) / count);
  even.back() = size - even[0] * (count - 1);
  Tensors parts;
  int64_t first = 0;
  for (const int64_t length : listed_shape(node.integers("split", 1).value_or(even))) {
    parts.push_back(ops::slice_axis(x, axis, {first, checked_add(first, length)}));
    first += length;
  }
  if (first != size) fail("the parts add up to {}, but the axis has {} elements", first, size);
  return parts;
}

Tensor sliced_by_lists(NodeCall& node) {
  Tensor x = node.tensor(0);
  const Integers starts = required_list(node, "starts", 1);
  const Integers ends = required_list(node, "ends", 2);
  const Integers axes = axes_or_first(node, 3, starts.size());
  const Integers steps = node.has(4) ? node.integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size()) fail("starts, ends and steps differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.shape()[axes[i]];
    const auto near = [size](int64_t place) { return std::clamp(place, -size - 1, size + 1); };
    const Tensor part = ops::slice_axis(x, axes[i], {std::max(near(starts[i]), -size), near(ends[i]), near(steps[i])});
    if (part.shape() != x.shape() || steps[i] != 1) node.work_along(x, axes[i]);
    x = part;
  }
  return x;
}

Tensor from_the_start(const Tensor& indices, int64_t size) {
  return ops::where(indices < 0 && indices >= -size, indices + size, indices);
}

Tensor gathered_slices(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int axis = node.work_along(x, node.integer("axis", 0));
  const int64_t size = x.shape()[axis];
  if (!node.is_known(1) || node.tensor(1).rank() > 0) return ops::take(x, from_the_start(node.tensor(1), size), axis);
  const int64_t given = node.integers(1)[0];
  const int64_t index = checked_index(given < 0 ? given + size : given, size);
  return ops::squeeze(ops::slice_axis(x, axis, {index, index + 1}), axis);
}

Tensor gathered_elements(NodeCall& node) {
  Tensor x = node.tensor(0);
  const Tensor indices = node.tensor(1);
  const int axis = node.work_along(x, node.integer("axis", 0));
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x = ops::slice_axis(x, other, {0, indices.shape()[other]});
  }
  return ops::take_along_axis(x, from_the_start(indices, x.shape()[axis]), axis);
}

Tensor scattered_elements(NodeCall& node) {
  if (node.text("reduction", "none") != "add") fail("only the reduction 'add' is supported");
  const Tensor x = node.tensor(0);
  const int axis = node.work_along(x, node.integer("axis", 0));
  const int64_t size = x.shape()[axis];
  const Tensor added = ops::scatter_add(node.tensor(2), from_the_start(node.tensor(1), size), axis, size);
  expect_shape("the updates' sum", added.shape(), x.shape());
  return x + added;
}

Tensor tiled_by_list(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Integers repeats = node.integers(1);
  for (int axis = 0; axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] != 1) node.work_along(x, axis);
  }
  return ops::tile(x, repeats);
}

enum class PadMode { constant, reflect, edge, wrap };

/// The element that stands at a place which may lie outside an axis.
int64_t source_of_place(int64_t place, int64_t size, PadMode mode) {
  if (mode == PadMode::edge || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
  if (mode == PadMode::wrap) return (place % size + size) % size;
  return mirrored_place(place, size);
}

/// A negative margin crops.
Tensor padded_along(Tensor x, int axis, Margins margins, PadMode mode, double value) {
  if (std::max(std::abs(static_cast<double>(margins.before)), std::abs(static_cast<double>(margins.after))) >
      longest_list) {
    fail("a margin exceeds the limit of {}", longest_list);
  }
  x = ops::slice_axis(x, axis,
                      {std::max<int64_t>(-margins.before, 0), x.shape()[axis] + std::min<int64_t>(margins.after, 0)});
  margins = {std::max<int64_t>(margins.before, 0), std::max<int64_t>(margins.after, 0)};
  const int64_t size = x.shape()[axis];
  if (mode == PadMode::constant) {
    std::vector<Margins> all(x.rank());
    all[axis] = margins;
    return ops::pad(x, all, value);
  }
  if (size == 0 || static_cast<double>(size) > longest_list)
    fail("an axis of {} elements cannot be padded from itself", size);
  Integers sources;
  for (int64_t place = -margins.before; place < size + margins.after; ++place) {
    sources.push_back(source_of_place(place, size, mode));
  }
  return ops::take(x, Tensor({std::ssize(sources)}, sources, x.device()), axis);
}

Tensor padded_by_list(NodeCall& node) {
  Tensor x = node.tensor(0);
  const Integers pads = required_list(node, "pads", 1);
  const Integers axes = axes_or_first(node, 3, pads.size() / 2);
  const auto mode =
      static_cast<PadMode>(choice_of("mode", node.text("mode", "constant"), {"constant", "reflect", "edge", "wrap"}));
  const std::vector<double> given = node.has(2) ? node.numbers(2) : std::vector<double>();
  const double value = node.number("value", given.empty() ? 0 : given[0]);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Margins margins{pads[i], pads[axes.size() + i]};
    if (margins != Margins()) x = padded_along(x, node.work_along(x, axes[i]), margins, mode, value);
  }
  return x;
}

/// The side of a block, for an input of (batch, channels, height, width).
int64_t block_side(NodeCall& node, const Tensor& x) {
  const int64_t side = node.integer("blocksize", 0);
  if (side < 1) fail("blocksize must be at least 1, got {}", side);
  expect_shape("the input", x.shape(), Integers(4, unknown));
  node.work_from(x, 1);
  return side;
}

Tensor depth_to_space(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int64_t side = block_side(node, x);
  const Shape& s = x.shape();
  const int64_t channels = s[1] / side / side;
  const bool is_depth_first = choice_of("mode", node.text("mode", "DCR"), {"DCR", "CRD"}) == 0;
  const Tensor blocks =
      is_depth_first ? ops::transpose(ops::reshape(x, {s[0], side, side, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                     : ops::transpose(ops::reshape(x, {s[0], channels, side, side, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return ops::reshape(blocks, {s[0], channels, s[2] * side, s[3] * side});
}

Tensor space_to_depth(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int64_t side = block_side(node, x);
  const Shape& s = x.shape();
  const Tensor blocks = ops::reshape(x, {s[0], s[1], s[2] / side, side, s[3] / side, side});
  return ops::reshape(ops::transpose(blocks, {0, 3, 5, 1, 2, 4}), {s[0], -1, s[2] / side, s[3] / side});
}

Tensor triangle_of(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const auto positions = [&](int axis) {
    return ops::arange(x.shape()[node.work_along(x, axis)], DType::int64, x.device());
  };
  const Tensor diagonals = positions(-1) - ops::expand_dims(positions(-2), 1);
  const Operand first = node.has(1) ? Operand(node.tensor(1)) : Operand(0);
  return ops::where(node.flag("upper", true) ? diagonals >= first : diagonals <= first, x, ops::zeros_like(x));
}

}  // namespace

void add_movement_operators(OperatorTable& table) {
  table["Shape"] = with_one_output(shape_of_input);
  table["Size"] =
      with_one_output([](NodeCall& node) { return Tensor({}, Integers{node.tensor(0).size()}, Device::host()); });
  table["ConstantOfShape"] = with_one_output(constant_of_shape, 0);
  table["Range"] = with_one_output(stepped_range, 0);
  table["Reshape"] = with_one_output(with_listed_shape, 1);
  table["Flatten"] = with_one_output(as_matrix);
  table["Squeeze"] = with_one_output(squeezed, 1);
  table["Unsqueeze"] = with_one_output(unsqueezed, 1);
  table["Transpose"] = with_one_output(
      [](NodeCall& node) { return ops::transpose(node.tensor(0), node.attribute("perm", Integers())); });
  table["Expand"] = with_one_output(
      [](NodeCall& node) {
        const Tensor x = node.tensor(0);
        return ops::broadcast_to(x, broadcast_shapes(x.shape(), listed_shape(node.integers(1))));
      },
      1);
  table["Concat"] = with_one_output(joined_along_axis);
  table["Split"] = {parts_along_axis, 1};
  table["Slice"] = with_one_output(sliced_by_lists, 1);
  table["Gather"] = with_one_output(gathered_slices, 1);
  table["GatherElements"] = with_one_output(gathered_elements, 1);
  table["ScatterElements"] = with_one_output(scattered_elements);
  table["Tile"] = with_one_output(tiled_by_list, 1);
  table["Pad"] = with_one_output(padded_by_list, 1);
  table["DepthToSpace"] = with_one_output(depth_to_space);
  table["SpaceToDepth"] = with_one_output(space_to_depth);
  table["Trilu"] = with_one_output(triangle_of, 1);
}

}  // namespace tarn::onnx
