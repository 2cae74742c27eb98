// A generative adversarial network for 28 x 28 images, as a model with a train_step of its own.
#pragma once

#include <tarn/tarn.hpp>

namespace gan_example {

using namespace tarn;

class Gan final : public CustomModel {
 public:
  static constexpr int64_t noise_size = 32;

  std::string class_name() const override { return "Gan"; }

  /// (batch, noise_size) -> (batch, 28, 28, 1)
  Tensors call(const Tensors& noise, const CallOptions& options) const override {
    return generator_.call(noise, options);
  }

  void train_step(StepContext& step) const override {
    const Tensor real = step.batch().x[0];
    step.log("d_loss", train_discriminator(real, step.options()));
    step.log("g_loss", train_generator(real.shape()[0], step.options()));
  }

 private:
  Tensor forge(int64_t count, const CallOptions& options) const {
    return generator_(random::normal({count, noise_size}, {.seed = noise_.next()}), options);
  }

  /// The loss of the discriminator on images that it should give `label`: 1 for real, and 0 for forged.
  Tensor loss_for(double label, const Tensor& images, const CallOptions& options) const {
    const Tensor logits = discriminator_(images, options);
    return cross_entropy_(ops::ones_like(logits) * label, logits);
  }

  Tensor train_discriminator(const Tensor& real, const CallOptions& options) const {
    const Tensor forged = forge(real.shape()[0], options);
    GradientTape tape;
    const Tensor on_real = loss_for(1, real, options);
    Tensor loss = on_real + loss_for(0, forged, options);
    const Variables weights = discriminator_.trainable_weights();
    discriminator_optimizer_.apply(tape.gradient(loss, weights), weights);
    return loss;
  }

  Tensor train_generator(int64_t count, const CallOptions& options) const {
    GradientTape tape;
    Tensor loss = loss_for(1, forge(count, options), options);
    const Variables weights = generator_.trainable_weights();
    generator_optimizer_.apply(tape.gradient(loss, weights), weights);
    return loss;
  }

  Layer generator_ = add_layer("generator", Sequential{Input({noise_size}), Dense({.units = 128}), BatchNormalization(),
                                                       LeakyReLU(), Dense({.units = 28 * 28, .activation = "sigmoid"}),
                                                       Reshape({.target_shape = {28, 28, 1}})});
  Layer discriminator_ =
      add_layer("discriminator", Sequential{Input({28, 28, 1}), Flatten(), Dense({.units = 128}), LeakyReLU(),
                                            Dropout({.rate = 0.3}), Dense({.units = 1})});
  Optimizer generator_optimizer_ =
      add_optimizer("generator", Adam({.learning_rate = 5e-4, .beta_1 = 0.5}), {generator_});
  Optimizer discriminator_optimizer_ =
      add_optimizer("discriminator", Adam({.learning_rate = 2e-4, .beta_1 = 0.5}), {discriminator_});
  random::SeedGenerator noise_ = add_seed_generator({});
  Loss cross_entropy_ = BinaryCrossentropy({.from_logits = true});
};

}  // namespace gan_example
