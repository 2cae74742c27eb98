// Results of models whose output is a mask or an image.

#include <tarn/ops.hpp>

#include <algorithm>

#include "framework/data/images/encode.hpp"
#include "framework/models/classes.hpp"
#include "framework/reporting/markup.hpp"
#include "framework/reporting/results.hpp"
#include "framework/training/samples.hpp"

namespace tarn {
namespace {

constexpr int64_t pixel_batch = 8;

/// Bytes as they are, and floats stretched over the range that `scale_from` has.
Tensor as_pixels(const Tensor& values, const Tensor& scale_from) {
  const Tensor floats = values.to(DType::float32);
  if (scale_from.dtype() == DType::uint8) return ops::clip(floats, 0, UINT8_MAX);
  const Tensor low = ops::min(scale_from).to(DType::float32);
  const Tensor span = ops::maximum(ops::max(scale_from).to(DType::float32) - low, 1e-30);
  return ops::clip(UINT8_MAX * (floats - low) / span, 0, UINT8_MAX);
}

/// Rows spread evenly from the largest error to the smallest.
std::vector<int64_t> from_worst_to_best(const std::vector<double>& errors) {
  constexpr int64_t most_shown = 8;
  std::vector<int64_t> order;
  for (int64_t row = 0; row < std::ssize(errors); ++row) order.push_back(row);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return errors[a] > errors[b]; });
  const int64_t count = std::min(most_shown, std::ssize(order));
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < count; ++i)
    rows.push_back(order[i * (std::ssize(order) - 1) / std::max<int64_t>(count - 1, 1)]);
  return rows;
}

std::string strip_of(const Tensors& images, const std::string& source, const std::string& caption) {
  std::string text = fmt::format(R"(<figure class="strip" title="{}">)", escaped_markup(source));
  for (const Tensor& image : images) {
    if (image.defined()) text += html::image(image, source);
  }
  return text + fmt::format("<figcaption>{} <small>{}</small></figcaption></figure>", caption,
                            escaped_markup(source.substr(source.rfind('/') + 1)));
}

/// (batch, height, width) from class numbers, or from one-hot or binary masks.
Tensor true_classes_of_pixels(const Model& model, const Tensor& targets) {
  if (targets.rank() == 3) return ops::round(targets).to(DType::int64);
  const Tensor labels = with_channels_last(model, targets);
  return labels.shape()[-1] > 1 ? ops::argmax(labels) : ops::round(ops::squeeze(labels, -1)).to(DType::int64);
}

/// `classes` is (height, width). Class 0 leaves the image as it is, and a label that is no class is white.
Tensor overlay_of(const Tensor& image, const Tensor& classes, int64_t class_total) {
  constexpr float opacity = 0.6F;
  const int64_t height = classes.shape()[0];
  const int64_t width = classes.shape()[1];
  const std::vector<int64_t> labels = classes.to_vector<int64_t>();
  const Shape shape = image.defined() ? image.shape() : Shape{1, 1, 1};
  const std::vector<float> behind = image.defined() ? image.to_vector() : std::vector<float>{0};
  std::vector<float> pixels;
  for (int64_t i = 0; i < height * width; ++i) {
    const int64_t place = (i / width * shape[0] / height * shape[1] + i % width * shape[1] / width) * shape[2];
    const bool is_class = labels[i] >= 0 && labels[i] < class_total;
    for (int c = 0; c < 3; ++c) {
      const float value = behind[place + (shape[2] < 3 ? 0 : c)];
      const float color = is_class ? class_color(labels[i])[c] : UINT8_MAX;
      pixels.push_back(labels[i] == 0 ? value : value + opacity * (color - value));
    }
  }
  return {{height, width, 3}, pixels, Device::host()};
}

std::string legend_of(const std::vector<std::string>& names) {
  std::string text = "<p>Each shows the image, its mask and the prediction.";
  for (int64_t label = 1; label < std::ssize(names); ++label) {
    const auto [red, green, blue] = class_color(label);
    text += fmt::format(R"~( <span style="color: rgb({}, {}, {})">&#9632;</span>&nbsp;{})~", red, green, blue,
                        escaped_markup(names[label]));
  }
  return text + "</p>\n";
}

}  // namespace

Tensor shown_input(const Model& model, const Examples& sample) {
  const Tensor x = ops::squeeze(fitted_inputs(model, sample.x)[0], 0).to(Device::host());
  Tensor image = x.rank() == 3 && is_channels_first(model) ? ops::move_axis(x, 0, -1) : x;
  if (image.rank() == 2 && image.shape()[1] > 4) image = ops::expand_dims(image, -1);
  return image.rank() == 3 && image.shape()[2] <= 4 ? as_pixels(image, image) : Tensor();
}

Results mask_results(const Model& model, const Dataset& data, const std::string& samples) {
  const std::vector<std::string> names = class_names(model);
  const int64_t classes = std::ssize(names);
  std::vector<int64_t> actual(classes);
  std::vector<int64_t> predicted(classes);
  std::vector<int64_t> both(classes);
  std::vector<double> errors;
  for_each_prediction(model, data, pixel_batch,
                      [&](int64_t /*first*/, const Tensor& targets, const Tensor& predictions) {
                        const std::vector<int64_t> truths = true_classes_of_pixels(model, targets).to_vector<int64_t>();
                        const std::vector<int64_t> guesses = classes_of_pixels(model, predictions).to_vector<int64_t>();
                        const size_t pixels = guesses.size() / predictions.shape()[0];
                        for (size_t i = 0; i < guesses.size(); ++i) {
                          if (i % pixels == 0) errors.push_back(0);
                          const int64_t truth = truths.at(i);
                          if (truth < 0 || truth >= classes || truth == model.data_facts().ignored_class()) continue;
                          ++actual[truth];
                          ++predicted[guesses[i]];
                          if (truth == guesses[i]) {
                            ++both[truth];
                          } else {
                            errors.back() += 1 / static_cast<double>(pixels);
                          }
                        }
                      });
  html::Table rows{{"Class", "IoU", "Pixels"}};
  for (int64_t c = 0; c < classes; ++c)
    rows.push_back({names[c], share_text(both[c], actual[c] + predicted[c] - both[c]), std::to_string(actual[c])});
  std::string strips;
  for (const int64_t row : from_worst_to_best(errors)) {
    const Examples sample = data.get(row, row + 1);
    const Tensor image = shown_input(model, sample);
    strips += strip_of({image, overlay_of(image, true_classes_of_pixels(model, sample.y[0])[0], classes),
                        overlay_of(image, classes_of_pixels(model, model.predict(sample.x)[0])[0], classes)},
                       data.impl().source_of(row), fmt::format("{:.1f}% of the pixels are wrong", 100 * errors[row]));
  }
  return {html::section("Intersection over union on " + samples, html::table(rows, 1)) +
              html::section("From the worst to the best",
                            legend_of(names) + "<div class=\"images\">" + strips + "</div>\n"),
          rows};
}

Results image_results(const Model& model, const Dataset& data, const std::string& samples) {
  std::vector<double> errors;
  for_each_prediction(model, data, pixel_batch,
                      [&](int64_t /*first*/, const Tensor& targets, const Tensor& predictions) {
                        const Tensor distances = ops::abs(ops::reshape(targets, predictions.shape()) - predictions);
                        for (const double error :
                             ops::mean(ops::reshape(distances, {predictions.shape()[0], -1}), 1).to_vector<double>())
                          errors.push_back(error);
                      });
  std::string strips;
  for (const int64_t row : from_worst_to_best(errors)) {
    const Examples sample = data.get(row, row + 1);
    const Tensor prediction = model.predict(sample.x)[0].to(Device::host());
    const Tensor target =
        with_channels_last(model, ops::reshape(sample.y[0].to(Device::host()), prediction.shape()))[0];
    strips += strip_of({shown_input(model, sample), as_pixels(target, target),
                        as_pixels(with_channels_last(model, prediction)[0], target)},
                       data.impl().source_of(row), fmt::format("mean error {:.3g}", errors[row]));
  }
  return {html::section(
      "From the worst to the best of " + samples,
      "<p>Each shows the input, its target and the prediction.</p>\n<div class=\"images\">" + strips + "</div>\n")};
}

}  // namespace tarn
