#include <tarn/layers/augmentation.hpp>

#include <numbers>

#include "autograd/ops/resample.hpp"
#include "layers/base/random_layer.hpp"

namespace tarn {
namespace {

struct Range {
  double low = 0;
  double high = 0;
};

/// A pair in either order, or one number f for the range from -f to f. No magnitude may exceed `limit`.
Range range_of(std::string_view key, const Numbers& factor, double limit) {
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
};

class RandomFlipImpl final : public Augmentation<RandomFlipOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("mode", o.mode);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    choice_of("mode", options_.mode, {"horizontal", "vertical", "horizontal_and_vertical"});
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    Tensor x = images.values;
    const auto flip = [&](int axis) {
      x = ops::where(ops::less(draw(images, call, {0, 1}, 4), 0.5), ops::flip(x, axis), x);
    };
    if (options_.mode != "vertical") flip(images.width_axis);
    if (options_.mode != "horizontal") flip(images.height_axis);
    return x;
  }
};

class RandomCropImpl final : public Augmentation<RandomCropOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("height", o.height);
    fields.required("width", o.width);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    expect_positive("height", options_.height);
    expect_positive("width", options_.width);
  }

  Tensor forward(const Tensor& x, const CallOptions& call) const override {
    const Options& o = options_;
    const Images images(x.to(dtype()), o.data_format);
    if (call.training && images.height() >= o.height && images.width() >= o.width) return augmented(images, call);
    return images.cropped_to_ratio(o.height, o.width).resized(o.height, o.width);
  }

  /// The whole batch gets one window, as in Keras.
  Tensor augmented(const Images& images, const CallOptions& /*call*/) const override {
    const auto crop = [&](const Tensor& x, int axis, int64_t kept) {
      const int64_t last = x.shape()[axis] - kept;
      const Tensor start = ops::minimum(ops::floor(uniform({1}, {}) * (last + 1)), last);
      return ops::take(x, (ops::arange(kept, dtype(), x.device()) + start).to(DType::int64), axis);
    };
    return crop(crop(images.values, images.height_axis, options_.height), images.width_axis, options_.width);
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

enum class Motion { translation, zoom };

class ShiftOrZoom final : public Warp<RandomTranslationOptions> {
 public:
  explicit ShiftOrZoom(Motion motion) : motion_(motion) {}

 private:
  bool zooms() const { return motion_ == Motion::zoom; }

  void describe(Fields& fields, Options& o) const override {
    fields.required("height_factor", o.height_factor);
    if (zooms()) {
      fields("width_factor", o.width_factor);
    } else {
      fields.required("width_factor", o.width_factor);
    }
    Warp::describe(fields, o);
  }

  void validate() override {
    Warp::validate();
    vertical_ = range_of("height_factor", options_.height_factor, 1);
    if (!zooms() || !options_.width_factor.values.empty()) {
      horizontal_ = range_of("width_factor", options_.width_factor, 1);
    }
  }

  Coordinates sources(const Coordinates& outputs, const Images& images, const CallOptions& call) const override {
    const Tensor down = draw(images, call, vertical_, 3);
    const Tensor across = horizontal_ ? draw(images, call, *horizontal_, 3) : down;
    if (zooms()) return {outputs.rows * (1 + down), outputs.columns * (1 + across)};
    return {outputs.rows - down * images.height(), outputs.columns - across * images.width()};
  }

  Range vertical_;
  std::optional<Range> horizontal_;
  Motion motion_;
};

class RandomRotationImpl final : public Warp<RandomRotationOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("factor", o.factor);
    Warp::describe(fields, o);
  }

  void validate() override {
    Warp::validate();
    turns_ = range_of("factor", options_.factor, std::numeric_limits<float>::max());
  }

  Coordinates sources(const Coordinates& outputs, const Images& images, const CallOptions& call) const override {
    const Tensor angle = draw(images, call, turns_, 3) * (2 * std::numbers::pi);
    const Tensor sine = ops::sin(angle);
    const Tensor cosine = ops::cos(angle);
    return {sine * outputs.columns + cosine * outputs.rows, cosine * outputs.columns - sine * outputs.rows};
  }

  Range turns_;
};

enum class Tone { contrast, brightness };

class RandomTone final : public Augmentation<RandomToneOptions> {
 public:
  explicit RandomTone(Tone tone) : tone_(tone) {}

 private:
  bool is_contrast() const { return tone_ == Tone::contrast; }

  void describe(Fields& fields, Options& o) const override {
    fields.required("factor", o.factor);
    fields.rare("value_range", o.value_range, Config::list({0, 255}));
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    Numbers& factor = options_.factor;
    factor_ = range_of("factor", factor, is_contrast() ? std::numeric_limits<float>::max() : 1);
    if (!options_.value_range.is_list) fail("value_range must be a pair");
    values_ = range_of("value_range", options_.value_range, std::numeric_limits<double>::infinity());
    if (!is_contrast()) return;
    factor = {factor.values.front(), factor.values.back()};
    expect_within("the lower factor", factor.values[0], 0, 1);
    factor_ = {1 - factor.values[0], 1 + factor.values[1]};
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    const Tensor& x = images.values;
    const Tensor factor = draw(images, call, factor_, 4);
    if (!is_contrast()) return ops::clip(x + factor * (values_.high - values_.low), values_.low, values_.high);
    const Tensor mean = ops::mean(x, {images.height_axis, images.width_axis}, true);
    return ops::clip((x - mean) * factor + mean, values_.low, values_.high);
  }

  Range factor_;
  Range values_;
  Tone tone_;
};

}  // namespace

void add_augmentation_layers(LayerTable& table) {
  add_builtin<RandomFlipImpl>(table, "RandomFlip");
  add_builtin<RandomCropImpl>(table, "RandomCrop");
  add_builtin<ShiftOrZoom>(table, "RandomTranslation", Motion::translation);
  add_builtin<ShiftOrZoom>(table, "RandomZoom", Motion::zoom);
  add_builtin<RandomRotationImpl>(table, "RandomRotation");
  add_builtin<RandomTone>(table, "RandomContrast", Tone::contrast);
  add_builtin<RandomTone>(table, "RandomBrightness", Tone::brightness);
}

}  // namespace tarn
