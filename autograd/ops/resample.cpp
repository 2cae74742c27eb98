#include "autograd/ops/resample.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "autograd/ops/common.hpp"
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
  // Keys's cubic, with a = -1/2.
  if (interpolation == Interpolation::bicubic) {
    return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : ((2.5 - 0.5 * d) * d - 4) * d + 2;
  }
  // Lanczos: sinc(d) * sinc(d / radius), which tends to 1 at the centre.
  constexpr double at_centre = 1e-9;
  const double angle = std::numbers::pi * d;
  return d < at_centre ? 1 : radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
}

/// Whole positions along an axis of `size` pixels, moved inside it.
Tensor moved_inside(const Tensor& position, int64_t size, int fill) {
  if (fill == Sampling::wrap) return ops::mod(position, size);
  if (fill != Sampling::reflect) return ops::clip(position, 0, size - 1);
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
    if (sampling.fill == Sampling::constant) weight = ops::where(ops::equal(inside, index), weight, 0);
    index = inside;
  }
  return taps;
}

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
  checked_bytes({x.shape().with(axis, size), x.dtype()});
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
  if (taps == 1) return ops::take(x, Tensor({size}, indices, x.device()), axis);
  const Shape spread = join({size, taps}, std::vector<int64_t>(x.rank() - axis - 1, 1));
  const Tensor factors = Tensor(spread, weights, Device::host()).to(x.dtype()).to(x.device());
  return ops::sum(ops::take(x, Tensor({size, taps}, indices, x.device()), axis) * factors, axis + 1);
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
  const int64_t pixels = grid.from(1).size();
  const Tensor flat = view_as(x - sampling.fill_value, {grid[0], pixels, x.shape()[3]});
  const auto per_pixel = [&](const Tensor& values) {
    return view_as(ops::broadcast_to(values, grid), {grid[0], pixels, 1});
  };
  constexpr int64_t largest_exact_float32 = 1 << 24;
  const DType exact = pixels > largest_exact_float32 ? DType::float64 : rows.dtype();
  const auto across = taps_at(columns, grid[2], sampling);
  // Weights of pixels outside the image are 0, so the sum is taken relative to the fill value.
  Tensor total = Tensor::scalar(sampling.fill_value, x.dtype(), x.device());
  for (const auto& [row, row_weight] : taps_at(rows, grid[1], sampling)) {
    for (const auto& [column, column_weight] : across) {
      const Tensor indices = per_pixel(row.to(exact) * grid[2] + column).to(DType::int64);
      total = total + ops::take_along_axis(flat, indices, 1) * per_pixel(row_weight * column_weight);
    }
  }
  return ops::move_axis(view_as(total, x.shape()), 3, channel_axis);
}

}  // namespace tarn
