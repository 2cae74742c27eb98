#include <tarn/layers/dropout.hpp>

#include "layers/base/builtin.hpp"
#include "layers/base/random_layer.hpp"
#include "layers/dropout/noise_shape.hpp"

namespace tarn {
namespace {

/// Zeros entries at random, by a mask of the shape that the subclass chooses, and scales up the rest.
template <class Options>
class DropoutBase : public PassesMask<Options, RandomLayer> {
 protected:
  virtual Shape mask_shape(const Shape& input) const = 0;
  virtual std::optional<Shape> given_shape() const { return std::nullopt; }

  void validate() override {
    RandomLayer<Options>::validate();
    this->expect_within("rate", this->options_.rate, 0, 1);
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    Tensor x = input.to(this->dtype());
    const double rate = this->options_.rate;
    const Shape mask = mask_shape(x.shape());
    if (!call.training || rate == 0) return x;
    const Tensor is_kept =
        ops::greater_equal(this->uniform(mask, shares_noise(given_shape(), x) ? CallOptions() : call), rate);
    return ops::where(is_kept, rate < 1 ? x / (1 - rate) : x, 0);
  }
};

class DropoutImpl final : public DropoutBase<DropoutOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("rate", o.rate);
    fields("noise_shape", o.noise_shape);
    fields("seed", o.seed);
  }

  Shape mask_shape(const Shape& input) const override { return noise_shape_for(options_.noise_shape, input); }

  std::optional<Shape> given_shape() const override { return options_.noise_shape; }
};

class SpatialDropoutImpl final : public DropoutBase<SpatialDropoutOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("rate", o.rate);
    describe_format(fields, o.data_format, spatial_rank());
    fields("seed", o.seed);
    fields.ignore({"noise_shape"});  // Keras derives it, and some versions save it.
  }

  /// Keras's constructor refuses this key.
  void rewrite_for_keras(Config& config) const override { config.erase("trainable"); }

  Shape mask_shape(const Shape& input) const override {
    expect_spatial(input);
    const int channels = options_.data_format.channels_first() ? 1 : -1;
    return Shape(std::vector<int64_t>(input.rank(), 1)).with(0, input[0]).with(channels, input[channels]);
  }
};

class GaussianNoiseImpl final : public PassesMask<GaussianNoiseOptions, RandomLayer> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("stddev", o.stddev);
    fields("seed", o.seed);
  }

  void validate() override {
    RandomLayer::validate();
    expect_within("stddev", options_.stddev, 0, std::numeric_limits<double>::infinity());
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    Tensor x = input.to(dtype());
    if (!call.training) return x;
    return x + random::normal(x.shape(), {.stddev = options_.stddev, .dtype = dtype(), .seed = next_key(call)});
  }
};

}  // namespace

void add_dropout_layers(LayerTable& table) {
  add_builtin<DropoutImpl>(table, "Dropout");
  add_ranks<SpatialDropoutImpl>(table, "SpatialDropout{}D", {1, 2, 3});
  add_builtin<GaussianNoiseImpl>(table, "GaussianNoise");
}

}  // namespace tarn
