// A model's answer for one file.

#include <tarn/ops.hpp>
#include <tarn/tasks.hpp>

#include <algorithm>

#include "backends/support/fail.hpp"
#include "framework/data/images/images.hpp"
#include "framework/data/images/resize.hpp"
#include "framework/models/classes.hpp"

namespace tarn {
namespace {

std::vector<ClassScore> classify_sample(const Model& model, const Tensor& sample, const std::string& path) {
  if (class_count(model) == 0) {
    fail("the model's output has shape {}; a classifier has one output of (batch, classes)",
         model.output_specs()[0].shape);
  }
  return ranked_classes(model, in_context(path, [&] { return model.predict(ops::expand_dims(sample, 0)); }));
}

struct PredictedImage {
  ImageOptions options;
  LoadedImage input;
  Tensor output;
};

PredictedImage predict_on_image(const Model& model, const std::string& path) {
  const ImageOptions options = image_options(model);
  check_image_options(options);
  if (!image_output_shape(model)) {
    fail("the model's output has shape {}, which is not that of one mask or image", model.output_specs()[0].shape);
  }
  const LoadedImage input = read_image(path, options);
  return {options, input, in_context(path, [&] { return model.predict(ops::expand_dims(input.values, 0)); })};
}

/// `values` is (1, height, width, channels).
Tensor in_own_size(const Tensor& values, const ImageOptions& options, int64_t height, int64_t width) {
  const Shape& shape = values.shape();
  const Raster<uint8_t> image =
      unfitted_raster({shape[1], shape[2], shape[3], values.to_vector<uint8_t>()}, options, height, width);
  return {{image.height, image.width, image.channels}, image.pixels};
}

}  // namespace

std::vector<ClassScore> classify_image(const Model& model, const std::string& path) {
  return classify_sample(model, load_image(path, image_options(model)), path);
}

std::vector<ClassScore> classify_sound(const Model& model, const std::string& path) {
  return classify_sample(model, load_sound(path, sound_options(model)), path);
}

Tensor predict_mask(const Model& model, const std::string& path) {
  PredictedImage predicted = predict_on_image(model, path);
  const int64_t class_total = image_output_shape(model).value()[2];
  if (class_total > UINT8_MAX + 1) fail("the model has {} classes, but a mask holds at most 256", class_total);
  predicted.options.interpolation = "nearest";
  const Tensor classes = ops::expand_dims(classes_of_pixels(model, predicted.output), -1);
  Tensor mask =
      ops::squeeze(in_own_size(classes, predicted.options, predicted.input.height, predicted.input.width), -1);
  std::vector<int64_t> values = model.data_facts().label_values;
  if (values.empty()) return mask;
  // Masks of 0 and 255 may have trained a model with more classes, which it might yet predict.
  while (std::ssize(values) < class_total) values.push_back(std::ssize(values));
  return ops::take(Tensor({std::ssize(values)}, values), mask.to(DType::int64)).to(DType::uint8);
}

Tensor predict_image(const Model& model, const std::string& path) {
  PredictedImage predicted = predict_on_image(model, path);
  const double to_bytes = predicted.options.depth == 8 ? 1 : double{UINT8_MAX} / UINT16_MAX;
  const Tensor values = with_channels_last(model, predicted.output) * (pixel_scale(model) * to_bytes);
  const int64_t given_height = predicted.input.values.shape()[predicted.options.data_format.channels_first() ? 1 : 0];
  const int64_t factor = std::max<int64_t>(1, values.shape()[1] / given_height);
  predicted.options.interpolation = "antialias";
  return in_own_size(ops::clip(ops::round(values), 0, UINT8_MAX), predicted.options, factor * predicted.input.height,
                     factor * predicted.input.width);
}

}  // namespace tarn
