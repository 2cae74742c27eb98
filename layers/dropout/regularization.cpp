#include <tarn/layers/regularization.hpp>

#include <cmath>

#include "layers/activations/selu.hpp"
#include "layers/base/random_layer.hpp"
#include "layers/dropout/noise_shape.hpp"

namespace tarn {
namespace {

class ActivityRegularizationImpl final : public PassesMask<ActivityRegularizationOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields("l1", o.l1);
    fields("l2", o.l2);
  }

  void validate() override { penalty_ = regularizers::L1L2(options_.l1, options_.l2); }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    Tensor x = input.to(dtype());
    if (call.losses != nullptr) call.losses->push_back(penalty_(x) / x.shape()[0]);
    return x;
  }

  /// The penalty is divided by the number of samples.
  bool mixes_samples(bool /*training*/) const override { return true; }

  Regularizer penalty_;
};

class GaussianDropoutImpl final : public PassesMask<GaussianDropoutOptions, RandomLayer> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("rate", o.rate);
    fields("seed", o.seed);
  }

  void validate() override {
    RandomLayer::validate();
    expect_within("rate", options_.rate, 0, std::nextafter(1.0, 0.0));
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    Tensor x = input.to(dtype());
    if (!call.training || options_.rate == 0) return x;
    const double stddev = std::sqrt(options_.rate / (1 - options_.rate));
    return x * random::normal(x.shape(), {.mean = 1, .stddev = stddev, .dtype = dtype(), .seed = next_key(call)});
  }
};

class AlphaDropoutImpl final : public PassesMask<DropoutOptions, RandomLayer> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("rate", o.rate);
    fields.rare("noise_shape", o.noise_shape, nullptr);
    fields("seed", o.seed);
  }

  void validate() override {
    RandomLayer::validate();
    expect_within("rate", options_.rate, 0, std::nextafter(1.0, 0.0));
  }

  Tensor forward(const Tensor& input, const CallOptions& call) const override {
    constexpr double lowest = -selu_alpha * selu_scale;
    Tensor x = input.to(dtype());
    const double rate = options_.rate;
    const Shape shape = noise_shape_for(options_.noise_shape, x.shape());
    if (!call.training || rate == 0) return x;
    const Tensor is_kept =
        ops::greater_equal(uniform(shape, shares_noise(options_.noise_shape, x) ? CallOptions() : call), rate);
    // For standard x, these are the mean and the variance once elements have been dropped.
    const double mean = rate * lowest;
    const double variance = (1 - rate) * (1 + rate * lowest * lowest);
    return (ops::where(is_kept, x, lowest) - mean) / std::sqrt(variance);
  }
};

}  // namespace

void add_regularization_layers(LayerTable& table) {
  add_builtin<ActivityRegularizationImpl>(table, "ActivityRegularization");
  add_builtin<GaussianDropoutImpl>(table, "GaussianDropout");
  add_builtin<AlphaDropoutImpl>(table, "AlphaDropout");
}

}  // namespace tarn
