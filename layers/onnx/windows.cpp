// Convolution and pooling, on (batch, channels, spatial...).

#include "layers/onnx/windows.hpp"

#include <numeric>

#include "backends/support/arithmetic.hpp"
#include "layers/config/names.hpp"

namespace tarn::onnx {
namespace {

using AutoPad = WindowAttributes::AutoPad;

Integers list_of_length(NodeCall& node, const char* key, size_t length, int64_t usual, int64_t least) {
  constexpr int64_t most = 1 << 24;
  Integers values = node.attribute(key, Integers());
  if (values.empty()) values.assign(length, usual);
  const auto is_outside = [least](int64_t value) { return value < least || value > most; };
  if (values.size() != length || std::ranges::any_of(values, is_outside)) {
    fail("{} is {}; expected {} numbers from {} to {}", key, to_config(values).dump(), length, least, most);
  }
  return values;
}

Margins halves_of(int64_t total, bool has_more_after) {
  const int64_t half = std::max<int64_t>(total, 0) / 2;
  return has_more_after || total < 0 ? Margins{half, total - half} : Margins{total - half, half};
}

Tensor with_channel_bias(const Tensor& y, const Tensor& bias) {
  return bias.defined() ? y + ops::reshape(bias, join({-1}, Integers(y.rank() - 2, 1))) : y;
}

/// Along the spatial axes. A negative margin adds zeros.
Tensor cropped_by(Tensor x, const std::vector<Margins>& crops) {
  for (int axis = 0; axis < std::ssize(crops); ++axis) {
    std::vector<Margins> margins(x.rank());
    margins[axis + 2].after = std::max<int64_t>(-crops[axis].after, 0);
    x = ops::slice_axis(ops::pad(x, margins), axis + 2, {crops[axis].before, x.shape()[axis + 2] - crops[axis].after});
  }
  return x;
}

Tensor convolved(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Tensor kernel = node.tensor(1);
  const WindowAttributes window(node, x.shape(), kernel.shape());
  node.work_from(x, 1);
  const ops::ConvolutionOptions options{window.strides, window.margins, "channels_first", window.dilations,
                                        node.integer("group", 1)};
  return with_channel_bias(ops::conv(x, with_taps_first(kernel), options), node.optional_tensor(2));
}

Tensor transposed_convolution(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Tensor kernel = node.tensor(1);
  const WindowAttributes window(node, x.shape(), kernel.shape());
  node.work_from(x, 1);
  const int64_t groups = node.integer("group", 1);
  Shape spread{x.shape()[0], checked_multiply(kernel.shape()[1], groups)};
  for (int axis = 0; axis < window.rank(); ++axis) {
    spread.push_back(checked_add(checked_multiply(x.shape()[axis + 2] - 1, window.strides[axis]), window.extent(axis)));
  }
  const Tensor whole = ops::conv_input_gradient(x, with_taps_first(kernel), spread,
                                                {window.strides, {}, "channels_first", window.dilations, groups});
  return with_channel_bias(cropped_by(whole, transposed_crops(node, window, x.shape())), node.optional_tensor(2));
}

/// `auto_pad` fixes the number of windows by itself.
bool rounds_up(NodeCall& node, const WindowAttributes& window) {
  return node.flag("ceil_mode") && window.auto_pad == AutoPad::not_set;
}

MaxPoolOptions max_pool_options(NodeCall& node, const WindowAttributes& window) {
  return {window.sizes, window.strides, window.margins, "channels_first", rounds_up(node, window), window.dilations};
}

/// ONNX's indices count over the whole tensor, and tarn's within a channel.
Tensor plane_offsets(const Shape& shape, Device device) {
  const Tensor offsets = ops::arange(shape[0] * shape[1], DType::int64, device) * shape.from(2).size();
  return ops::reshape(offsets, join(shape.slice(0, 2), Integers(shape.rank() - 2, 1)));
}

Tensor in_column_major_order(const Tensor& indices, const Shape& sizes) {
  Tensor total = ops::zeros_like(indices);
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    const Tensor place = ops::mod(ops::floor_divide(indices, sizes.from(axis + 1).size()), sizes[axis]);
    total = total + place * sizes.slice(0, axis).size();
  }
  return total;
}

Tensors window_maxima(NodeCall& node) {
  const Tensor x = node.tensor(0);
  node.work_from(x, 2);
  const MaxPoolOptions options = max_pool_options(node, WindowAttributes(node, x.shape()));
  const bool is_column_major = node.flag("storage_order");
  const Tensor values = is_floating(x.dtype()) ? x : x.to(node.float_type);
  if (node.output_count == 1) return {ops::max_pool(values, options).to(x.dtype())};
  const Pooled pooled = ops::max_pool_with_indices(values, options);
  const Tensor within = is_column_major ? in_column_major_order(pooled.indices, x.shape().from(2)) : pooled.indices;
  return {pooled.values.to(x.dtype()), within + plane_offsets(x.shape(), x.device())};
}

/// The sums of dilated windows, which tarn's average and LP pooling lack. Declared padding counts as `fill`.
Tensor dilated_sums(NodeCall& node, const WindowAttributes& window, const Tensor& x, double fill) {
  const Shape pooled = ops::max_pool(x, max_pool_options(node, window)).shape();
  std::vector<Margins> declared(2);
  declared.insert(declared.end(), window.margins.begin(), window.margins.end());
  const Tensor padded = ops::pad(x, declared, fill);
  std::vector<Margins> overhangs;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t reach = (pooled[axis + 2] - 1) * window.strides[axis] + window.extent(axis);
    overhangs.push_back({0, std::max<int64_t>(reach - padded.shape()[axis + 2], 0)});
  }
  const Tensor ones = ops::ones(join(window.sizes, {1, pooled[1]}), x.dtype(), x.device());
  const Tensor sums =
      ops::conv(padded, ones, {window.strides, overhangs, "channels_first", window.dilations, pooled[1]});
  std::vector<Slice> kept;
  for (const int64_t size : pooled) kept.push_back({0, size});
  return ops::slice(sums, kept);
}

Tensor window_means(NodeCall& node) {
  const Tensor x = node.tensor(0);
  node.work_from(x, 2);
  const WindowAttributes window(node, x.shape());
  const bool counts_padding = node.flag("count_include_pad");
  if (window.is_dilated()) {
    return dilated_sums(node, window, x, 0) / dilated_sums(node, window, ops::ones_like(x), counts_padding ? 1 : 0);
  }
  return ops::average_pool(
      x, {window.sizes, window.strides, window.margins, "channels_first", rounds_up(node, window), counts_padding});
}

Tensor window_norms(NodeCall& node) {
  const Tensor x = node.tensor(0);
  node.work_from(x, 2);
  const WindowAttributes window(node, x.shape());
  const double p = node.number("p", 2);
  if (window.is_dilated()) return ops::power(dilated_sums(node, window, ops::power(ops::abs(x), p), 0), 1 / p);
  return ops::lp_pool(x, {p, window.sizes, window.strides, window.margins, "channels_first", rounds_up(node, window)});
}

Integers all_spatial_axes(NodeCall& node, const Tensor& x) {
  node.work_from(x, 2);
  Integers axes(std::max(x.rank() - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

/// By ONNX's definition, the indices count within the windows' span, which is then padded to `output_shape`. Those of
/// a MaxPool count within its input, and for them the importer sets `counts_in_output_shape`.
Tensor unpooled(NodeCall& node) {
  const Tensor x = node.tensor(0);
  node.work_from(x, 2);
  const WindowAttributes window(node, x.shape());
  Shape span = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Margins margins = window.margins[axis];
    span[axis + 2] = checked_multiply(span[axis + 2] - 1, window.strides[axis]) + window.sizes[axis] - margins.before -
                     margins.after;
  }
  Shape wanted = node.has(2) ? Shape(node.integers(2)) : span;
  if (wanted.rank() != span.rank() || !wanted.is_known())
    fail("output_shape is {} for an input of shape {}", wanted, x.shape());
  wanted = join(span.slice(0, 2), wanted.from(2));
  if (node.flag("counts_in_output_shape")) span = wanted;

  const Tensor places = ops::reshape(node.tensor(1), {-1});
  const auto scattered = [&](const Tensor& values) {
    return ops::reshape(ops::scatter_add(ops::reshape(values, {-1}), places, 0, span.size()), span);
  };
  // Overlapping windows may name one element twice, which then gets its value once.
  const Tensor placed = scattered(x) / ops::maximum(scattered(ops::ones_like(x)), 1);
  std::vector<Margins> crops;
  for (int axis = 2; axis < span.rank(); ++axis) crops.push_back({0, span[axis] - wanted[axis]});
  return cropped_by(placed, crops);
}

}  // namespace

WindowAttributes::WindowAttributes(NodeCall& node, const Shape& input, const Shape& kernel)
    : auto_pad(static_cast<AutoPad>(
          choice_of("auto_pad", node.text("auto_pad", "NOTSET"), {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
  if (input.rank() < 3) fail("the input has shape {}; expected (batch, channels, spatial...)", input);
  const auto axes = static_cast<size_t>(input.rank() - 2);
  if (kernel.rank() == 0) {
    sizes = list_of_length(node, "kernel_shape", axes, 0, 1);
  } else {
    if (kernel.rank() != input.rank()) fail("the kernel has shape {} for an input of shape {}", kernel, input);
    sizes = kernel.from(2).sizes();
    if (node.attribute("kernel_shape", sizes) != sizes)
      fail("kernel_shape differs from the kernel's shape, {}", kernel);
  }
  strides = list_of_length(node, "strides", axes, 1, 1);
  dilations = list_of_length(node, "dilations", axes, 1, 1);
  const Integers pads = list_of_length(node, "pads", 2 * axes, 0, 0);
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t size = input[axis + 2];
    const int64_t overhang = (size - 1) / strides[axis] * strides[axis] + extent(axis) - size;
    const Margins listed = auto_pad == AutoPad::valid ? Margins() : Margins{pads[axis], pads[axes + axis]};
    margins.push_back(is_same() ? halves_of(std::max<int64_t>(overhang, 0), auto_pad == AutoPad::same_upper) : listed);
  }
}

int64_t WindowAttributes::extent(int axis) const { return checked_multiply(sizes[axis] - 1, dilations[axis]) + 1; }

std::vector<Margins> transposed_crops(NodeCall& node, const WindowAttributes& window, const Shape& input) {
  const Integers extra = list_of_length(node, "output_padding", window.rank(), 0, 0);
  const Shape asked = node.attribute("output_shape", Integers());
  std::vector<Margins> crops;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t size = input[axis + 2];
    const int64_t whole = checked_multiply(size - 1, window.strides[axis]) + window.extent(axis) + extra[axis];
    Margins crop = window.margins[axis];
    if (asked.rank() > 0 || window.is_same()) {
      const int64_t wanted = asked.rank() > 0 ? asked[axis - window.rank()] : size * window.strides[axis];
      if (wanted < 1) fail("output_shape is {}", asked);
      crop = halves_of(whole - wanted, window.auto_pad == AutoPad::same_upper);
    }
    crops.push_back({crop.before, crop.after - extra[axis]});
  }
  return crops;
}

Tensor with_taps_first(const Tensor& kernel) {
  Integers order(kernel.rank());
  std::iota(order.begin(), order.end(), 2);
  order.end()[-2] = 1;
  order.end()[-1] = 0;
  return ops::transpose(kernel, order);
}

void add_window_operators(OperatorTable& table) {
  table["Conv"] = with_one_output(convolved);
  table["ConvTranspose"] = with_one_output(transposed_convolution);
  table["MaxPool"] = {window_maxima};
  table["AveragePool"] = with_one_output(window_means);
  table["LpPool"] = with_one_output(window_norms);
  table["MaxUnpool"] = with_one_output(unpooled, 1);
  table["GlobalAveragePool"] = with_one_output(
      [](NodeCall& node) { return ops::mean(node.tensor(0), all_spatial_axes(node, node.tensor(0)), true); });
  table["GlobalMaxPool"] = with_one_output(
      [](NodeCall& node) { return ops::max(node.tensor(0), all_spatial_axes(node, node.tensor(0)), true); });
  table["GlobalLpPool"] = with_one_output([](NodeCall& node) {
    const Tensor x = node.tensor(0);
    const double p = node.number("p", 2);
    return ops::power(ops::sum(ops::power(ops::abs(x), p), all_spatial_axes(node, x), true), 1 / p);
  });
}

}  // namespace tarn::onnx
