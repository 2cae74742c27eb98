// Losses, metrics, regularizers and constraints, against their formulas.
#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;
using doctest::Approx;

TEST_CASE("cross-entropies smooth, clip, weight and ignore as Keras does") {
  const Tensor p = floats({2, 2}, {0.25F, 0.75F, 0, 1});
  const Tensor first_class = floats({2, 2}, {1, 0, 1, 0});
  CHECK_EQ(Loss("categorical_crossentropy")(first_class, p).item(), Approx((std::log(4) - std::log(1e-7)) / 2));
  CHECK_EQ(CategoricalCrossentropy({.label_smoothing = 0.2})(first_class, p, floats({2}, {3, 0})).item(),
           Approx(-1.5 * (0.9 * std::log(0.25) + 0.1 * std::log(0.75))));
  CHECK_EQ(SparseCategoricalCrossentropy({.ignore_class = -1})(integers({2}, {0, -1}), p).item(), Approx(std::log(4)));
  CHECK_EQ(BinaryCrossentropy({.from_logits = true})(floats({1, 2}, {1, 0}), floats({1, 2}, {0, 100})).item(),
           Approx((std::log(2) + 100) / 2));
}

TEST_CASE("regression losses") {
  const Tensor zeros = floats({1, 2}, {0, 0});
  const Tensor y = floats({1, 2}, {0.5F, -3});
  CHECK_EQ(Loss("mse")(zeros, y).item(), Approx(4.625));
  CHECK_EQ(Loss("mae")(zeros, y).item(), Approx(1.75));
  CHECK_EQ(Huber({.delta = 2})(zeros, y).item(), Approx((0.125 + 4) / 2));
}

TEST_CASE("metrics count what they say") {
  const Tensor truth = floats({4, 1}, {0, 0, 1, 1});
  const Tensor score = floats({4, 1}, {0.1F, 0.4F, 0.35F, 0.8F});
  CHECK_EQ(Metric("accuracy")(truth, score), Approx(0.75));
  CHECK_EQ(Precision({.thresholds = 0.3})(truth, score), Approx(2.0 / 3));
  CHECK_EQ(Recall()(truth, score), Approx(0.5));
  CHECK_EQ(AUC()(truth, score), Approx(0.75));  // Three of the four pairs are in the right order.
  CHECK_EQ(SparseTopKCategoricalAccuracy({.k = 2})(integers({2}, {0, 0}), floats({2, 3}, {2, 3, 1, 1, 2, 3})),
           Approx(0.5));
}

TEST_CASE("class weights scale the loss, and regularizers add to it") {
  const Sequential model{Input({1}), Dense({.units = 2,
                                            .activation = "softmax",
                                            .use_bias = false,
                                            .kernel_initializer = initializers::Constant(-2),
                                            .kernel_regularizer = regularizers::L1L2(0.1, 0.01)})};
  model.compile({.loss = "sparse_categorical_crossentropy"});
  const History history = model.fit(floats({2, 1}, {1, 1}), integers({2}, {0, 1}), {.class_weight = {{1, 5}}});
  CHECK_EQ(history["loss"][0], Approx(3 * std::log(2) + 0.4 + 0.08));
}

TEST_CASE("constraints") {
  const Tensor weight = floats({2, 2}, {3, 0.3F, -4, 0.4F});
  CHECK_CLOSE(constraints::MaxNorm(1)(weight), floats({2, 2}, {0.6F, 0.3F, -0.8F, 0.4F}));
  CHECK_CLOSE(constraints::UnitNorm()(weight), floats({2, 2}, {0.6F, 0.6F, -0.8F, 0.8F}));
  CHECK_CLOSE(constraints::NonNeg()(weight), floats({2, 2}, {3, 0.3F, 0, 0.4F}));
}
