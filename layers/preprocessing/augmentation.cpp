#include <tarn/layers/augmentation.hpp>

#include <numbers>

#include "layers/preprocessing/augmentation.hpp"

namespace tarn {
namespace {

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
    values_ = value_range_of(options_.value_range);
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
