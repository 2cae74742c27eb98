// Random changes that depend on a pixel's place or its neighbours.

#include <tarn/layers/image_effects.hpp>

#include "layers/preprocessing/augmentation.hpp"

namespace tarn {
namespace {

/// Each channel by itself, with one (height, width) of weights and zeros beyond the edges.
Tensor filtered(const Images& images, const Tensor& weights, const DataFormat& format) {
  if (images.channels() == unknown) return images.values;
  const Tensor kernel =
      ops::broadcast_to(view_as(weights, join(weights.shape(), {1, 1})), join(weights.shape(), {1, images.channels()}));
  return ops::conv(images.values, kernel, {.padding = "same", .data_format = format, .groups = images.channels()});
}

class RandomSharpnessImpl final : public Augmentation<RandomToneOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("factor", o.factor);
    fields("value_range", o.value_range);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    factor_ = fraction_range_of("factor", options_.factor);
    values_ = value_range_of(options_.value_range);
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    const Tensor& x = images.values;
    const Tensor weights = Tensor({3, 3}, std::vector<float>{1, 1, 1, 1, 5, 1, 1, 1, 1}, x.device()).to(dtype());
    const Tensor smoothed = filtered(images, weights / ops::sum(weights), options_.data_format);
    return ops::clip(x + (1 - 2 * draw(images, call, factor_, 4)) * (smoothed - x), values_.low, values_.high);
  }

  Range factor_;
  Range values_;
};

class RandomGaussianBlurImpl final : public Augmentation<RandomGaussianBlurOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("factor", o.factor);
    fields("kernel_size", o.kernel_size);
    fields("sigma", o.sigma);
    fields("value_range", o.value_range);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    factor_ = fraction_range_of("factor", options_.factor);
    sigma_ = fraction_range_of("sigma", options_.sigma);
    values_ = value_range_of(options_.value_range);
    sizes_ = options_.kernel_size.positive(2, "kernel_size");
    if (sizes_[0] % 2 == 0 || sizes_[1] % 2 == 0)
      fail("kernel_size must be odd, got {}", to_config(options_.kernel_size).dump());
  }

  /// With a sigma of its own, which the whole batch shares.
  Tensor bell(int64_t size, Device device) const {
    constexpr double least_sigma = 1e-6;
    const Tensor sigma = uniform({1}, {}, sigma_.low, sigma_.high) + least_sigma;
    const Tensor weights = ops::exp(-0.5 * ops::square((ops::arange(size, dtype(), device) - size / 2) / sigma));
    return weights / ops::sum(weights);
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    const Tensor& x = images.values;
    const Tensor across = bell(sizes_[0], x.device());
    const Tensor down = bell(sizes_[1], x.device());
    const Tensor blurred = filtered(images, ops::expand_dims(down, 1) * across, options_.data_format);
    return ops::clip(ops::where(draw_choice(images, call, factor_), blurred, x), values_.low, values_.high);
  }

  Range factor_;
  Range sigma_;
  Range values_;
  std::vector<int64_t> sizes_;
};

class RandomErasingImpl final : public Augmentation<RandomErasingOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("factor", o.factor);
    fields("scale", o.scale);
    fields("fill_value", o.fill_value);
    fields("value_range", o.value_range);
    Augmentation::describe(fields, o);
  }

  void validate() override {
    Augmentation::validate();
    factor_ = fraction_range_of("factor", options_.factor);
    scale_ = fraction_range_of("scale", options_.scale);
    values_ = value_range_of(options_.value_range);
  }

  /// The shape that broadcasts `size` entries along one axis of the images.
  static Shape along(int axis, int64_t size) { return Shape{1, 1, 1, 1}.with(axis, size); }

  Tensor is_within_span(const Images& images, int axis, const CallOptions& call) const {
    const int64_t size = images.values.shape()[axis];
    const Tensor length = ops::sqrt(draw(images, call, scale_, 4)) * size;
    const Tensor start = draw(images, call, {0, 1}, 4) * (size - length);
    const Tensor positions = view_as(ops::arange(size, dtype(), images.values.device()), along(axis, size));
    return ops::greater_equal(positions, start) && ops::less(positions, start + length);
  }

  Tensor filling(const Images& images, const CallOptions& call) const {
    const Tensor& x = images.values;
    const std::vector<double>& given = options_.fill_value.values;
    if (given.empty()) return random::normal(x.shape(), {.dtype = dtype(), .seed = next_key(call)}) * values_.high;
    if (given.size() > 1 && !sizes_agree(std::ssize(given), images.channels())) {
      fail("fill_value has {} numbers, but the input has {} channels", given.size(), images.channels());
    }
    return Tensor(along(images.channel_axis(), std::ssize(given)), given, Device::host()).to(dtype()).to(x.device());
  }

  Tensor augmented(const Images& images, const CallOptions& call) const override {
    if (!images.has_known_size()) return images.values;
    const Tensor is_in_rows = is_within_span(images, images.height_axis, call);
    const Tensor is_in_columns = is_within_span(images, images.width_axis, call);
    const Tensor is_chosen = draw_choice(images, call, factor_);
    const Tensor fill = ops::clip(filling(images, call), values_.low, values_.high);
    return ops::where(is_chosen && is_in_rows && is_in_columns, fill, images.values);
  }

  Range factor_;
  Range scale_;
  Range values_;
};

class RandomShearImpl final : public Warp<RandomShearOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("x_factor", o.x_factor);
    fields("y_factor", o.y_factor);
    Warp::describe(fields, o);
  }

  void validate() override {
    Warp::validate();
    across_ = range_of("x_factor", options_.x_factor, 1);
    down_ = range_of("y_factor", options_.y_factor, 1);
  }

  Coordinates sources(const Coordinates& outputs, const Images& images, const CallOptions& call) const override {
    const Tensor sign = draw_sign(images, call, 3);
    const Tensor down = sign * draw(images, call, down_, 3);
    const Tensor across = sign * draw(images, call, across_, 3);
    // Keras shears about the top left corner.
    const Tensor row = outputs.rows + static_cast<double>(images.height() - 1) / 2;
    const Tensor column = outputs.columns + static_cast<double>(images.width() - 1) / 2;
    return {outputs.rows + down * column, outputs.columns + across * row};
  }

  Range across_;
  Range down_;
};

}  // namespace

void add_image_filter_layers(LayerTable& table) {
  add_builtin<RandomSharpnessImpl>(table, "RandomSharpness");
  add_builtin<RandomGaussianBlurImpl>(table, "RandomGaussianBlur");
  add_builtin<RandomErasingImpl>(table, "RandomErasing");
  add_builtin<RandomShearImpl>(table, "RandomShear");
}

}  // namespace tarn
