#include <png.h>

#include <tarn/data.hpp>
#include <tarn/ops.hpp>

#include <cmath>

#include "backends/support/arithmetic.hpp"
#include "backends/support/files/files.hpp"
#include "framework/data/images/images.hpp"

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
  const std::vector<uint8_t> pixels = image.to_vector<uint8_t>();

  constexpr png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.height = static_cast<png_uint_32>(image.shape()[0]);
  header.width = static_cast<png_uint_32>(image.shape()[1]);
  header.format = formats[image.shape()[2] - 1];
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    fail("cannot draw an image of shape {}: {}", image.shape(), header.message);
  }
  return bytes.substr(0, size);
}

void save_png(const std::string& path, const Tensor& images) {
  write_file(path, [&](const ByteSink& write) { write(png_bytes(images)); });
}

}  // namespace tarn
