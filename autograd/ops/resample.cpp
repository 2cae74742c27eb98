#include "autograd/ops/resample.hpp"

#include <tarn/derivatives.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "autograd/ops/common.hpp"
#include "autograd/ops/fused_op.hpp"
#include "backends/core/buffer.hpp"

namespace tarn {
namespace {

/// How far the filter reaches, in input pixels.
double radius_of(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::nearest: return 0.5;
    case Interpolation::bilinear: return 1;
    case Interpolation::bicubic: return 2;
    case Interpolation::lanczos3: return 3;
    case Interpolation::lanczos5: return 5;
  }
  fail_for_enumerator(interpolation);
}

double kernel_weight(Interpolation interpolation, double distance) {
  const double radius = radius_of(interpolation);
  const double d = distance;
  if (d >= radius) return 0;
  if (interpolation == Interpolation::bilinear) return 1 - d;
  if (interpolation == Interpolation::bicubic) return keys_cubic(d);
  // Lanczos: sinc(d) * sinc(d / radius), which tends to 1 at the centre.
  constexpr double at_centre = 1e-9;
  const double angle = std::numbers::pi * d;
  return d < at_centre ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

/// Whole positions along an axis of `size` pixels, moved inside it.
Tensor moved_inside(const Tensor& position, int64_t size, ir::Fill fill) {
  if (fill == ir::Fill::wrap) return ops::mod(position, size);
  if (fill != ir::Fill::reflect) return ops::clip(position, 0, size - 1);
  const Tensor phase = ops::mod(position, 2 * size);
  return ops::minimum(phase, (2 * size - 1) - phase);
}

/// The indices that positions along one axis read, each with its weight.
std::vector<std::pair<Tensor, Tensor>> taps_at(const Tensor& position, int64_t size, const Sampling& sampling) {
  const Tensor first = ops::floor(sampling.is_bilinear ? position : position + 0.5);
  std::vector<std::pair<Tensor, Tensor>> taps{
      {first, sampling.is_bilinear ? first + 1 - position : ops::ones_like(position)}};
  if (sampling.is_bilinear) taps.emplace_back(first + 1, position - first);
  for (auto& [index, weight] : taps) {
    const Tensor inside = moved_inside(index, size, sampling.fill);
    if (sampling.fill == ir::Fill::constant) weight = ops::where(ops::equal(inside, index), weight, 0);
    index = inside;
  }
  return taps;
}

/// The operands are those of ir::Resample. With `transposed_size`, it is the transpose, which has that many outputs.
class Resample final : public FusedOp {
 public:
  explicit Resample(std::optional<int64_t> transposed_size) : transposed_size_(transposed_size) {}

  std::string_view name() const override { return transposed_size_ ? "resample_gradient" : "resample"; }
  ir::Kind kind() const override { return ir::Resample{transposed_size_.has_value()}; }

  Specs infer(const Specs& in) const override {
    const TensorSpec& x = in[ir::Resample::x];
    return {{x.shape.with(1, transposed_size_.value_or(in[ir::Resample::sources].shape[0])), x.dtype}};
  }

  Tensors unfused(const Tensors& in) const override {
    using enum ir::Resample::Operand;
    const Tensor factors = ops::expand_dims(in[weights], 2);
    if (!transposed_size_ && in[sources].shape()[1] == 1) return {ops::take(in[x], ops::squeeze(in[sources], 1), 1)};
    if (!transposed_size_) return {ops::sum(ops::take(in[x], in[sources], 1) * factors, 2)};
    const Tensor terms = view_as(ops::expand_dims(in[x], 2) * factors, in[x].shape().with(1, in[sources].size()));
    return {ops::scatter_add(terms, view_as(in[sources], {1, in[sources].size(), 1}), 1, *transposed_size_)};
  }

  /// The tables are constants.
  Tensors vjp(const Pullback& call) const override {
    Tensors inputs = call.inputs;
    const int64_t size = inputs[ir::Resample::x].shape()[1];
    inputs[ir::Resample::x] = call.upstream[0];
    return apply_fused(std::make_shared<Resample>(transposed_size_ ? std::nullopt : std::optional(size)), inputs);
  }

  Tensors batch(const Batch& call) const override {
    Tensors inputs = call.inputs;
    const Shape stacked = inputs[ir::Resample::x].shape();
    inputs[ir::Resample::x] = view_as(inputs[ir::Resample::x], join({stacked.slice(0, 2).size()}, stacked.from(2)));
    const Tensor result = tarn::apply(call.op, inputs)[0];
    return {view_as(result, stacked.with(2, result.shape()[1]))};
  }

 private:
  std::optional<int64_t> transposed_size_;
};

Tensor unfused_warp(const ir::Warp& warp, const Tensors& in) {
  const Shape& shape = in[ir::Warp::images].shape();
  const int64_t pixels = multiply_sizes(shape[1], shape[2]);
  const Tensor flat = view_as(in[ir::Warp::images] - warp.fill_value, {shape[0], pixels, shape[3]});
  constexpr int64_t largest_exact_float32 = 1 << 24;
  const DType exact = pixels > largest_exact_float32 ? DType::float64 : flat.dtype();
  const auto across = taps_at(in[ir::Warp::columns], shape[2], warp);
  // Weights of pixels outside the image are 0, so the sum is taken relative to the fill value.
  Tensor total = Tensor::scalar(warp.fill_value, flat.dtype(), flat.device());
  for (const auto& [row, row_weight] : taps_at(in[ir::Warp::rows], shape[1], warp)) {
    for (const auto& [column, column_weight] : across) {
      const Tensor indices = ops::expand_dims(row.to(exact) * shape[2] + column, 2).to(DType::int64);
      total = total + ops::take_along_axis(flat, indices, 1) * ops::expand_dims(row_weight * column_weight, 2);
    }
  }
  return total;
}

class WarpGradient final : public FusedOp {
 public:
  WarpGradient(const ir::Warp& warp, Shape images) : warp_(warp), images_(std::move(images)) {}

  std::string_view name() const override { return "warp_gradient"; }
  ir::Kind kind() const override { return ir::WarpGradient{warp_}; }
  Specs infer(const Specs& in) const override { return {{images_, in[ir::WarpGradient::upstream].dtype}}; }

  /// Warping is linear in the images, so any images give this gradient.
  Tensors unfused(const Tensors& in) const override {
    using enum ir::WarpGradient::Operand;
    const auto warped = [&](const Tensor& images) { return unfused_warp(warp_, {images, in[rows], in[columns]}); };
    return {tarn::vjp(warped, ops::zeros(images_, in[upstream].dtype(), in[upstream].device())).second(in[upstream])};
  }

 private:
  ir::Warp warp_;
  Shape images_;
};

class Warp final : public FusedOp {
 public:
  explicit Warp(const ir::Warp& warp) : warp_(warp) {}

  std::string_view name() const override { return "warp"; }
  ir::Kind kind() const override { return warp_; }
  Tensors unfused(const Tensors& in) const override { return {unfused_warp(warp_, in)}; }

  Specs infer(const Specs& in) const override {
    const TensorSpec& images = in[ir::Warp::images];
    if (multiply_sizes(images.shape[1], images.shape[2]) > std::numeric_limits<int32_t>::max())
      fail("an image of shape {} has more than 2^31 - 1 pixels, which is the limit for warping", images.shape);
    return {{join(in[ir::Warp::rows].shape, {images.shape[3]}), images.dtype}};
  }

  Tensors vjp(const Pullback& call) const override {
    if (call.wanted[ir::Warp::rows] || call.wanted[ir::Warp::columns]) return FusedOp::vjp(call);
    Tensors inputs = call.inputs;
    inputs[ir::WarpGradient::upstream] = call.upstream[0];
    return apply_fused(std::make_shared<WarpGradient>(warp_, call.inputs[ir::Warp::images].shape()), inputs);
  }

 private:
  ir::Warp warp_;
};

}  // namespace

Interpolation interpolation_named(const std::string& name) {
  const std::vector<std::string> names{"nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"};
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) fail("interpolation is '{}'; expected one of {}", name, comma_separated(names));
  return static_cast<Interpolation>(found - names.begin());
}

// Each output is a weighted sum of `taps` inputs, and taps outside the image get no weight. Bilinear, from 2 to 4:
//
//     output   0          1             2             3
//     centre   -0.25      0.25          0.75          1.25
//     sum      1 * x[0]   .75 x[0] +    .25 x[0] +    1 * x[1]
//                         .25 x[1]      .75 x[1]
Tensor resize_axis(const Tensor& x, int axis, int64_t size, Interpolation interpolation, bool antialias) {
  const int64_t given = x.shape()[axis];
  if (!x.shape().is_known()) {
    return ops::zeros(x.shape().with(axis, size), x.dtype());  // Only shapes are being inferred.
  }
  if (given == size) return x;
  if (given == 0) fail("axis {} of shape {} is empty", axis, x.shape());
  checked_bytes({x.shape().with(axis, size), x.dtype()}, x.device());
  const double scale = static_cast<double>(given) / static_cast<double>(size);
  const double stretch = antialias ? std::max(scale, 1.0) : 1;
  const double reach = radius_of(interpolation) * stretch;
  const int64_t taps = interpolation == Interpolation::nearest ? 1 : static_cast<int64_t>(std::ceil(2 * reach));
  std::vector<int64_t> indices(size * taps);
  std::vector<double> weights(size * taps);
  for (int64_t i = 0; i < size; ++i) {
    indices[i * taps] = checked_multiply(2 * i + 1, given) / (2 * size);
    if (taps == 1) continue;
    const double centre = (static_cast<double>(i) + 0.5) * scale - 0.5;
    const int64_t first = static_cast<int64_t>(std::floor(centre - reach)) + 1;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t index = first + tap;
      const bool is_inside = index >= 0 && index < given;
      const double distance = std::abs(static_cast<double>(index) - centre) / stretch;
      indices[i * taps + tap] = std::clamp<int64_t>(index, 0, given - 1);
      weights[i * taps + tap] = is_inside ? kernel_weight(interpolation, distance) : 0;
      total += weights[i * taps + tap];
    }
    for (int64_t tap = 0; tap < taps; ++tap) weights[i * taps + tap] /= total;
  }
  if (taps == 1) std::fill(weights.begin(), weights.end(), 1);
  return resample_axis(x, axis, {size, taps, indices, weights});
}

Tensor resample_axis(const Tensor& x, int axis, const ResampleTable& table) {
  const Shape shape{table.size, table.taps};
  if (table.taps == 1 && !is_floating(x.dtype()))
    return ops::take(x, Tensor({table.size}, table.sources, x.device()), axis);
  const Tensor values = as_float(x);
  const Tensor factors = Tensor(shape, table.weights, Device::host()).to(values.dtype()).to(x.device());
  const Tensors inputs{view_around(values, axis), Tensor(shape, table.sources, x.device()), factors};
  return view_as(apply_fused(std::make_shared<Resample>(std::nullopt), inputs)[0], x.shape().with(axis, table.size));
}

Images::Images(Tensor x, const DataFormat& format)
    : values(std::move(x)), height_axis(format.channels_first() ? 2 : 1), width_axis(height_axis + 1) {
  if (values.rank() != 4) {
    fail("the input has shape {}; expected 4 axes: the batch, 2 spatial and the channels", values.shape());
  }
}

Images Images::holding(Tensor other) const {
  Images result = *this;
  result.values = std::move(other);
  return result;
}

Images Images::central_window(int64_t rows, int64_t columns) const {
  const auto central = [](int64_t size, int64_t kept) { return Slice{(size - kept) / 2, (size - kept) / 2 + kept}; };
  return holding(ops::slice_axis(ops::slice_axis(values, height_axis, central(height(), rows)), width_axis,
                                 central(width(), columns)));
}

Images Images::cropped_to_ratio(int64_t rows, int64_t columns) const {
  if (!has_known_size()) return *this;
  const auto fitted = [](int64_t wanted, int64_t most) { return std::min(std::max<int64_t>(wanted, 1), most); };
  return central_window(fitted(checked_multiply(width(), rows) / columns, height()),
                        fitted(checked_multiply(height(), columns) / rows, width()));
}

Images Images::padded_to_ratio(int64_t rows, int64_t columns, double value) const {
  if (!has_known_size()) return *this;
  const int64_t above = std::max<int64_t>(checked_multiply(width(), rows) / columns - height(), 0) / 2;
  const int64_t beside = std::max<int64_t>(checked_multiply(height(), columns) / rows - width(), 0) / 2;
  std::vector<Margins> margins(4);
  margins[height_axis] = {above, above};
  margins[width_axis] = {beside, beside};
  return holding(ops::pad(values, margins, value));
}

Tensor Images::resized(int64_t rows, int64_t columns, Interpolation interpolation, bool antialias) const {
  return resize_axis(resize_axis(values, height_axis, rows, interpolation, antialias), width_axis, columns,
                     interpolation, antialias);
}

Tensor sample_images(const Images& images, const Tensor& rows, const Tensor& columns, const Sampling& sampling) {
  const int channel_axis = images.height_axis == 1 ? 3 : 1;
  const Tensor x = ops::move_axis(images.values, channel_axis, 3);
  const Shape grid = x.shape().slice(0, 3);
  const auto per_pixel = [&](const Tensor& positions) {
    return view_as(ops::broadcast_to(positions, grid), {grid[0], grid.from(1).size()});
  };
  const Tensor warped = apply_fused(std::make_shared<Warp>(sampling), {x, per_pixel(rows), per_pixel(columns)})[0];
  return ops::move_axis(view_as(warped, x.shape()), 3, channel_axis);
}

}  // namespace tarn
