#include <tarn/data.hpp>
#include <tarn/ops.hpp>
#include <tarn/tasks.hpp>

#include <cmath>
#include <numbers>

#include "backends/support/arithmetic.hpp"
#include "backends/support/files/files.hpp"
#include "framework/data/images/encode.hpp"

namespace tarn {
namespace {

/// (N, H, W, C) as one image: a grid about as wide as high, with white gaps.
Tensor as_sheet(const Tensor& images) {
  constexpr int64_t gap = 2;
  const Shape& shape = images.shape();
  const double aspect = static_cast<double>(shape[1] + gap) / static_cast<double>(shape[2] + gap);
  const int64_t columns =
      std::min(shape[0], static_cast<int64_t>(std::ceil(std::sqrt(aspect * static_cast<double>(shape[0])))));
  const int64_t rows = ceil_divide(shape[0], columns);
  const Tensor cells = ops::pad(images, {{0, rows * columns - shape[0]}, {0, gap}, {0, gap}, {0, 0}}, 255);
  const Tensor grid =
      ops::transpose(ops::reshape(cells, join({rows, columns}, cells.shape().from(1))), {0, 2, 1, 3, 4});
  return ops::slice(ops::reshape(grid, {rows * (shape[1] + gap), -1, shape[3]}), {{0, -gap}, {0, -gap}});
}

}  // namespace

std::string png_bytes(const Tensor& images) {
  Tensor image = images.rank() == 2 ? ops::expand_dims(images, -1) : images;
  if (image.rank() < 3 || image.rank() > 4 || image.size() == 0 || image.shape()[-1] > 4) {
    fail("an image needs the shape (H, W), (H, W, C) or (N, H, W, C) with 1 to 4 channels, got {}", images.shape());
  }
  image = ops::round(image.to(Device::host()).to(DType::float32));
  if (image.rank() == 4) image = as_sheet(image);
  return encode_png({.height = image.shape()[0],
                     .width = image.shape()[1],
                     .channels = image.shape()[2],
                     .pixels = image.to_vector<uint8_t>()});
}

std::array<uint8_t, 3> class_color(int64_t label) {
  // Hues that advance by the golden angle never come close to an earlier one soon.
  constexpr double golden_turn = 0.381966;
  constexpr double middle = 150;
  constexpr double amplitude = 105;
  if (label == 0) return {};
  std::array<uint8_t, 3> color{};
  for (int channel = 0; channel < 3; ++channel) {
    const double turns = golden_turn * static_cast<double>(label - 1) - channel / 3.0;
    color[channel] = static_cast<uint8_t>(middle + amplitude * std::cos(2 * std::numbers::pi * turns));
  }
  return color;
}

void save_mask(const std::string& path, const Tensor& labels) {
  if (labels.rank() != 2 || labels.size() == 0) fail("{}: a mask needs the shape (H, W), got {}", path, labels.shape());
  const std::vector<double> values = labels.to_vector<double>();
  for (const double value : values) {
    if (!(value >= 0 && value <= UINT8_MAX && value == std::floor(value))) {
      fail("{}: a mask holds whole numbers from 0 to 255, got {}", path, value);
    }
  }
  std::vector<uint8_t> palette;
  for (int64_t label = 0; label <= UINT8_MAX; ++label) {
    for (const uint8_t value : class_color(label)) palette.push_back(value);
  }
  const StoredImage image{
      .height = labels.shape()[0], .width = labels.shape()[1], .channels = 1, .pixels = labels.to_vector<uint8_t>()};
  write_file(path, [&](const ByteSink& write) { write(encode_png(image, palette)); });
}

void save_png(const std::string& path, const Tensor& images) {
  write_file(path, [&](const ByteSink& write) { write(png_bytes(images)); });
}

}  // namespace tarn
