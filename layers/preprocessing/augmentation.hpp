// What the layers that change images at random share.
#pragma once

#include "autograd/ops/resample.hpp"
#include "layers/base/random_layer.hpp"

namespace tarn {

struct Range {
  double low = 0;
  double high = 0;
};

/// A pair in either order, or one number f for the range from -f to f. No magnitude may exceed `limit`.
inline Range range_of(std::string_view key, const Numbers& factor, double limit) {
  const std::vector<double>& values = factor.values;
  if (values.size() != (factor.is_list ? 2 : 1)) {
    fail("{} must be a number or a pair, got {}", key, to_config(factor).dump());
  }
  for (const double value : values) {
    if (!(std::abs(value) <= limit)) fail("{} must be from {} to {}, got {}", key, -limit, limit, value);
  }
  const double other = factor.is_list ? values[1] : -values[0];
  return {std::min(values[0], other), std::max(values[0], other)};
}

/// The same for a factor from 0 to 1, where one number f stands for the range from 0 to f.
inline Range fraction_range_of(std::string_view key, const Numbers& factor) {
  Range range = range_of(key, factor, 1);
  if (factor.values[0] < 0 || factor.values.back() < 0)
    fail("{} must be from 0 to 1, got {}", key, to_config(factor).dump());
  range.low = std::max(range.low, 0.0);
  return range;
}

inline Range value_range_of(const Numbers& value_range) {
  if (!value_range.is_list) fail("value_range must be a pair");
  return range_of("value_range", value_range, std::numeric_limits<double>::infinity());
}

/// A layer that changes images in training, and passes them on otherwise.
template <class Options>
class Augmentation : public RandomLayer<Options> {
 protected:
  virtual Tensor augmented(const Images& images, const CallOptions& call) const = 0;

  void describe(Fields& fields, Options& o) const override {
    fields("seed", o.seed);
    fields.rare("data_format", o.data_format, "channels_last");
    fields.ignore({"bounding_box_format"});
  }

  Tensor forward(const Tensor& x, const CallOptions& call) const override {
    const Images images(x.to(this->dtype()), this->options_.data_format);
    return call.training ? augmented(images, call) : images.values;
  }

  /// One value per image, with `rank` axes.
  Tensor draw(const Images& images, const CallOptions& call, Range range, int rank) const {
    return this->uniform(Shape(std::vector<int64_t>(rank, 1)).with(0, images.count()), call, range.low, range.high);
  }

  /// One bool per image, with four axes. Its probability is itself drawn from `probability`.
  Tensor draw_choice(const Images& images, const CallOptions& call, Range probability) const {
    const Tensor limit = draw(images, call, probability, 4);
    return ops::less(draw(images, call, {0, 1}, 4), limit);
  }

  /// 1 or -1 for each image.
  Tensor draw_sign(const Images& images, const CallOptions& call, int rank) const {
    return 1 - 2 * ops::greater(draw(images, call, {0, 1}, rank), 0.5).to(this->dtype());
  }
};

/// A layer that reads each output pixel from other coordinates in the input.
template <class Options>
class Warp : public Augmentation<Options> {
 protected:
  /// Positions relative to the image's center, which broadcast to (count, height, width).
  struct Coordinates {
    Tensor rows;
    Tensor columns;
  };
  virtual Coordinates sources(const Coordinates& outputs, const Images& images, const CallOptions& call) const = 0;

  void describe(Fields& fields, Options& o) const override {
    fields("fill_mode", o.fill_mode);
    fields("interpolation", o.interpolation);
    fields("fill_value", o.fill_value);
    Augmentation<Options>::describe(fields, o);
  }

  void validate() override {
    Augmentation<Options>::validate();
    const Options& o = this->options_;
    sampling_.fill =
        static_cast<ir::Fill>(choice_of("fill_mode", o.fill_mode, {"reflect", "constant", "wrap", "nearest"}));
    sampling_.fill_value = sampling_.fill == ir::Fill::constant ? o.fill_value : 0;
    sampling_.is_bilinear = choice_of("interpolation", o.interpolation, {"nearest", "bilinear"}) == 1;
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    const auto positions = [&](int64_t size) { return ops::arange(size, this->dtype(), images.values.device()); };
    const double middle_row = static_cast<double>(images.height() - 1) / 2;
    const double middle_column = static_cast<double>(images.width() - 1) / 2;
    const Coordinates read = sources(
        {ops::expand_dims(positions(images.height()), 1) - middle_row, positions(images.width()) - middle_column},
        images, call);
    return sample_images(images, read.rows + middle_row, read.columns + middle_column, sampling_);
  }

 private:
  Sampling sampling_;
};

}  // namespace tarn
