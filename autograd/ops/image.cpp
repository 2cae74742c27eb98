#include <tarn/ops/image.hpp>

#include "autograd/ops/common.hpp"
#include "autograd/ops/resample.hpp"

namespace tarn {

Tensor ops::resize(const Tensor& images, const Sizes& size, const ResizeOptions& options) {
  if (images.rank() == 3) return squeeze(resize(expand_dims(images, 0), size, options), 0);
  return in_context("resize", [&] {
    if (images.rank() != 4) {
      fail("the input has shape {}; expected an image of 3 axes, or a batch of them", images.shape());
    }
    if (options.crop_to_aspect_ratio && options.pad_to_aspect_ratio) {
      fail("only one of crop_to_aspect_ratio and pad_to_aspect_ratio may be set");
    }
    const std::vector<int64_t> sides = size.positive(2, "size");
    const int64_t height = sides[0];
    const int64_t width = sides[1];
    const Interpolation interpolation = interpolation_named(options.interpolation);

    Images batch(interpolation == Interpolation::nearest ? images : as_float(images), options.data_format);
    if (options.crop_to_aspect_ratio) batch = batch.cropped_to_ratio(height, width);
    if (options.pad_to_aspect_ratio) batch = batch.padded_to_ratio(height, width, options.fill_value);
    return batch.resized(height, width, interpolation, options.antialias);
  });
}

}  // namespace tarn
