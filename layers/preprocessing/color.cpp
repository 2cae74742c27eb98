// Layers that change each pixel's color.

#include <tarn/layers/image_effects.hpp>

#include "layers/preprocessing/augmentation.hpp"

namespace tarn {
namespace {

constexpr Range byte_range{0, 255};

Tensor rescaled(const Tensor& x, Range from, Range to) {
  if (from.low == to.low && from.high == to.high) return x;
  return (x - from.low) / (from.high - from.low) * (to.high - to.low) + to.low;
}

/// Red, green and blue, each with a channel axis of size 1.
Tensors color_planes(const Images& images) {
  if (!sizes_agree(images.channels(), 3)) fail("the input has shape {}; expected 3 channels", images.values.shape());
  return ops::split(images.values, 3, images.channel_axis());
}

Tensor grey_of(const Images& images) {
  if (images.channels() == 1) return images.values;
  const Tensors rgb = color_planes(images);
  return 0.2989 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
}

/// A pixel's largest channel, and how far its smallest lies below that.
struct ValueAndSpread {
  Tensor value;
  Tensor spread;
  Tensor divisor;  ///< The spread, with 1 in the place of 0.

  explicit ValueAndSpread(const Tensors& rgb)
      : value(ops::maximum(ops::maximum(rgb[0], rgb[1]), rgb[2])),
        spread(value - ops::minimum(ops::minimum(rgb[0], rgb[1]), rgb[2])),
        divisor(ops::where(ops::equal(spread, 0), 1, spread)) {}
};

/// A hue counts sixths of a turn from red, with green at 2 and blue at 4. It keeps each pixel's value and spread.
Tensor with_hue_turned(const Images& images, const Tensor& turns) {
  constexpr double sixths = 6;
  const Tensors rgb = color_planes(images);
  const ValueAndSpread pixel(rgb);
  const auto hue_near = [&](int channel) {
    return 2 * channel + (rgb[(channel + 1) % 3] - rgb[(channel + 2) % 3]) / pixel.divisor;
  };
  const Tensor hue = ops::where(ops::equal(rgb[0], pixel.value), hue_near(0),
                                ops::where(ops::equal(rgb[1], pixel.value), hue_near(1), hue_near(2)));
  Tensors planes;
  for (int channel = 0; channel < 3; ++channel) {
    // A channel is full within one sixth of its own hue, and empty from two sixths on.
    const Tensor distance = ops::abs(ops::mod(hue + sixths * turns - 2 * channel + sixths / 2, sixths) - sixths / 2);
    planes.push_back(pixel.value - pixel.spread * ops::clip(distance - 1, 0, 1));
  }
  return ops::concatenate(planes, images.channel_axis());
}

/// As in Keras, the saturation is clipped to the range of the values.
Tensor with_saturation_scaled(const Images& images, const Tensor& factor, Range limits) {
  const ValueAndSpread pixel(color_planes(images));
  const Tensor is_lit = ops::greater(pixel.value, 0);
  const Tensor saturation = ops::where(is_lit, pixel.spread / ops::where(is_lit, pixel.value, 1), 0);
  const Tensor spread = pixel.value * ops::clip(saturation * factor, limits.low, limits.high);
  return pixel.value - spread * (pixel.value - images.values) / pixel.divisor;
}

enum class Effect { degeneration, hue, saturation, inversion, posterization };

class ColorEffect final : public Augmentation<RandomToneOptions> {
 public:
  explicit ColorEffect(Effect effect) : effect_(effect) {}

 private:
  static constexpr double byte_bits = 8;

  void describe(Fields& fields, Options& o) const override {
    fields("factor", o.factor);
    fields("value_range", o.value_range);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    if (effect_ == Effect::inversion && options_.factor.values.empty()) options_.factor = 1.0;
    values_ = value_range_of(options_.value_range);
    if (effect_ == Effect::posterization) {
      factor_ = range_of("factor", options_.factor, byte_bits);
      if (!options_.factor.is_list) factor_.low = 1;
      expect_within("factor", std::min(factor_.low, options_.factor.values[0]), 1, byte_bits);
    } else if (effect_ == Effect::hue || effect_ == Effect::inversion) {
      factor_ = fraction_range_of("factor", options_.factor);
    } else {
      factor_ = range_of("factor", options_.factor, 1);
    }
  }

  Tensor posterized(const Tensor& x, const Tensor& bits) const {
    const Tensor step = ops::round(ops::power(2, byte_bits - ops::floor(bits)));
    const Tensor bytes = ops::clip(rescaled(x, values_, byte_range), byte_range.low, byte_range.high);
    return rescaled(ops::floor(bytes / step) * step, byte_range, values_);
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    constexpr double keras_epsilon = 1e-7;
    const Tensor& x = images.values;
    if (effect_ == Effect::inversion) return ops::where(draw_choice(images, call, factor_), values_.high - x, x);
    const Tensor factor = draw(images, call, factor_, 4);
    if (effect_ == Effect::posterization) return posterized(x, factor);
    if (effect_ == Effect::saturation)
      return with_saturation_scaled(images, factor / (1 - factor + keras_epsilon), values_);
    const Tensor changed = effect_ == Effect::hue ? with_hue_turned(images, draw_sign(images, call, 4) * factor / 2)
                                                  : x + factor * (grey_of(images) - x);
    return ops::clip(changed, values_.low, values_.high);
  }

  Effect effect_;
  Range factor_;
  Range values_;
};

class RandomGrayscaleImpl final : public Augmentation<RandomGrayscaleOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("factor", o.factor);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    expect_within("factor", options_.factor, 0, 1);
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    return ops::where(ops::less(draw(images, call, {0, 1}, 4), options_.factor), grey_of(images), images.values);
  }
};

class RandomColorJitterImpl final : public Builtin<RandomColorJitterOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("value_range", o.value_range);
    fields("brightness_factor", o.brightness_factor);
    fields("contrast_factor", o.contrast_factor);
    fields("saturation_factor", o.saturation_factor);
    fields("hue_factor", o.hue_factor);
    fields("seed", o.seed);
    fields.rare("data_format", o.data_format, "channels_last");
  }

  void validate() override {
    add_part<RandomBrightness>("random_brightness", options_.brightness_factor);
    add_part<RandomContrast>("random_contrast", options_.contrast_factor);
    add_part<RandomSaturation>("random_saturation", options_.saturation_factor);
    add_part<RandomHue>("random_hue", options_.hue_factor);
  }

  /// Parts with one seed would all draw the same numbers.
  template <class Part>
  void add_part(const std::string& key, const Numbers& factor) {
    if (factor.values.empty()) return;
    std::optional<int64_t> seed = options_.seed;
    if (seed) *seed ^= std::ssize(state().inner);
    add_layer(key, Part(RandomToneOptions{factor, options_.value_range, seed, options_.data_format, key}));
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    Tensor x = Images(input.to(dtype()), options_.data_format).values;
    for (const auto& [key, part] : state().inner) x = part(x, call);
    return x;
  }
};

class SolarizationImpl final : public Augmentation<SolarizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("addition_factor", o.addition_factor);
    fields("threshold_factor", o.threshold_factor);
    fields("value_range", o.value_range);
    Augmentation::describe(fields, o);
  }

  /// Keras scales only the upper end of a factor to bytes.
  static Range in_bytes(Range factor) { return {factor.low, factor.high * byte_range.high}; }

  void validate() override {
    Augmentation::validate();
    addition_ = in_bytes(fraction_range_of("addition_factor", options_.addition_factor));
    threshold_ = in_bytes(fraction_range_of("threshold_factor", options_.threshold_factor));
    values_ = value_range_of(options_.value_range);
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    const Tensor raised = rescaled(images.values, values_, byte_range) + draw(images, call, addition_, 4);
    const Tensor bytes = ops::clip(raised, byte_range.low, byte_range.high);
    const Tensor is_below = ops::less(bytes, draw(images, call, threshold_, 4));
    return rescaled(ops::where(is_below, bytes, byte_range.high - bytes), byte_range, values_);
  }

  Range addition_;
  Range threshold_;
  Range values_;
};

class AutoContrastImpl final : public Builtin<AutoContrastOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("value_range", o.value_range);
    fields.rare("data_format", o.data_format, "channels_last");
  }

  void validate() override { values_ = value_range_of(options_.value_range); }

  /// A channel of one value stays as it is.
  Tensor forward(const Tensor& input, const CallOptions& /*options*/) const override {
    const Images images(input.to(dtype()), options_.data_format);
    const Tensor& x = images.values;
    const Tensor low = ops::min(x, {images.height_axis, images.width_axis}, true);
    const Tensor spread = ops::max(x, {images.height_axis, images.width_axis}, true) - low;
    const Tensor is_flat = ops::equal(spread, 0);
    return ops::where(is_flat, x, rescaled((x - low) / ops::where(is_flat, 1, spread), {0, 1}, values_));
  }

  Range values_;
};

}  // namespace

void add_color_layers(LayerTable& table) {
  add_builtin<ColorEffect>(table, "RandomColorDegeneration", Effect::degeneration);
  add_builtin<ColorEffect>(table, "RandomHue", Effect::hue);
  add_builtin<ColorEffect>(table, "RandomSaturation", Effect::saturation);
  add_builtin<ColorEffect>(table, "RandomInvert", Effect::inversion);
  add_builtin<ColorEffect>(table, "RandomPosterization", Effect::posterization);
  add_builtin<RandomGrayscaleImpl>(table, "RandomGrayscale");
  add_builtin<RandomColorJitterImpl>(table, "RandomColorJitter");
  add_builtin<SolarizationImpl>(table, "Solarization");
  add_builtin<AutoContrastImpl>(table, "AutoContrast");
}

}  // namespace tarn
