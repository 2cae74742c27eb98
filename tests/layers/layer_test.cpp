#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("Dense computes activation(x W + b) on the last axis") {
  const Dense dense({.units = 2, .activation = "relu"});
  dense.build({unknown, unknown, 2});
  dense.set_weights({floats({2, 2}, {1, -1, 2, -2}), floats({2}, {1, 6})});
  CHECK_CLOSE(dense(floats({1, 2, 2}, {1, 1, 3, 2})), floats({1, 2, 2}, {4, 3, 8, 0}));
  CHECK_ERROR(dense.set_weights({ops::zeros({2, 2}), ops::zeros({3})}), "bias", "(2,)", "(3,)");
  CHECK_CLOSE(dense.get_weights()[0], floats({2, 2}, {1, -1, 2, -2}));
}

TEST_CASE("BatchNormalization uses the biased variance, and its moving statistics when frozen") {
  const BatchNormalization norm({.momentum = 0.75, .epsilon = 0});
  const Tensor x = floats({2, 1}, {1, 7});
  CHECK_CLOSE(norm(x, {.training = true}), floats({2, 1}, {-1, 1}));
  CHECK_CLOSE(ops::concatenate(norm.get_weights()), floats({4}, {1, 0, 1, 3}));
  norm.set_trainable(false);
  CHECK_CLOSE(norm(x, {.training = true}), floats({2, 1}, {0, 6 / std::sqrt(3.F)}));
  CHECK_CLOSE(norm.get_weights()[2], floats({1}, {1}));
}

TEST_CASE("Dropout keeps the mean, draws anew each time, and rests outside training") {
  const Dropout dropout({.rate = 0.2, .seed = 1});
  const Tensor x = ops::ones({100, 200});
  const Tensor first = dropout(x, {.training = true});
  CHECK_CLOSE(ops::max(first), floats({}, {1.25}));
  CHECK_CLOSE(ops::mean(first), floats({}, {1}), 0.01);
  CHECK_NE(difference(dropout(x, {.training = true}), first), "");
  CHECK_CLOSE(dropout(x), x);
  const Tensor rows = Dropout({.noise_shape = Shape{unknown, 1}})(x, {.training = true});
  CHECK_CLOSE(ops::min(rows, 1), ops::max(rows, 1));
}

TEST_CASE("ReLU, Rescaling and Flatten follow their options") {
  const Tensor x = floats({1, 2, 2}, {-2, 0.5, 2, 9});
  CHECK_CLOSE(ReLU({.max_value = 6, .negative_slope = 0.5, .threshold = 1})(x), floats({1, 2, 2}, {-1.5, -0.25, 2, 6}));
  CHECK_CLOSE(Rescaling({.scale = {2, 4}, .offset = 1})(x), floats({1, 2, 2}, {-3, 3, 5, 37}));
  CHECK_CLOSE(Flatten({.data_format = "channels_first"})(x), floats({1, 4}, {-2, 2, 0.5, 9}));
}

TEST_CASE("initializers have Keras's variances") {
  const Shape shape{3, 3, 40, 60};
  const auto variance = [&](const Initializer& initializer) { return ops::var(initializer(shape, 1)).item<double>(); };
  CHECK_EQ(variance("glorot_uniform") * 450, doctest::Approx(1).epsilon(0.02));
  CHECK_EQ(variance("he_normal") * 360, doctest::Approx(2).epsilon(0.02));
  CHECK_EQ(variance(initializers::VarianceScaling(3, "fan_out", "untruncated_normal")) * 540,
           doctest::Approx(3).epsilon(0.02));
  CHECK_LE(ops::max(ops::abs(initializers::TruncatedNormal(0, 1)(shape, 1))).item(), 2);
  const Tensor rows = initializers::Orthogonal(2)({2, 7}, 1);
  CHECK_CLOSE(ops::matmul(rows, rows, {.transpose_b = true}), floats({2, 2}, {4, 0, 0, 4}));
}

TEST_CASE("options are checked in the constructor") {
  CHECK_ERROR(Conv2D({.filters = 0, .kernel_size = 3}), "Conv2D", "filters", "0");
  CHECK_ERROR(Conv2D({.filters = 1, .kernel_size = {3, 3, 3}, .name = "stem"}), "'stem'", "kernel_size has 3 entries");
  CHECK_ERROR(MaxPooling2D({.pool_size = 0}), "MaxPooling2D", "pool_size", "0");
  CHECK_ERROR(Dropout({.rate = 1.5}), "rate", "1.5");
}
