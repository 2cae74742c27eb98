#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;
using doctest::Approx;

namespace {

/// y = w x, from w = 0.
Sequential line(double learning_rate) {
  Sequential model{Input({1}), Dense({.units = 1, .use_bias = false, .kernel_initializer = "zeros"})};
  model.compile({.optimizer = SGD({.learning_rate = learning_rate}), .loss = "mse"});
  return model;
}

/// Whether the upper half of a noisy image is brighter than the lower.
struct Halves {
  Tensor x = noise({150, 12, 10, 1}, 1);
  Tensor y = ops::greater(ops::sum(ops::slice_axis(x, 1, {0, 6}) - ops::slice_axis(x, 1, {6, 12}), {1, 2, 3}), 0)
                 .to(DType::uint8);
};

Sequential classifier() {
  Sequential model{Input({12, 10, 1}),
                   Conv2D({.filters = 19, .kernel_size = 3, .padding = "same"}),
                   BatchNormalization({.momentum = 0.5}),
                   ReLU(),
                   MaxPooling2D(),
                   Dropout({.rate = 0.1}),
                   Flatten(),
                   Dense({.units = 2, .activation = "softmax"})};
  model.compile({.optimizer = Adam({.learning_rate = 0.005}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  return model;
}

}  // namespace

TEST_CASE("an epoch's loss is the mean of its batches' losses before their updates, weighted by size") {
  const Sequential model = line(0.25);
  const History history = model.fit(floats({4, 1}, {1, 1, 2, 1}), floats({4}, {1, 3, 6, 7}),
                                    {.batch_size = 2, .validation_split = 0.25, .shuffle = false});
  // w goes from 0 to 1 on the first two rows, and to 5 on the third.
  CHECK_EQ(history["loss"].at(0), Approx((2 * 5.0 + 16) / 3));
  CHECK_EQ(history["val_loss"].at(0), Approx(4));
  CHECK_ERROR(history["accuracy"], "'accuracy'", "'loss' 'val_loss'");
  CHECK_EQ(model.train_on_batch(floats({1, 1}, {1}), floats({1}, {3}))["loss"], Approx(4));
  CHECK_CLOSE(model.get_weights()[0], floats({1, 1}, {4}));
}

TEST_CASE("a CNN learns, and the same seed gives the same bits") {
  const Halves data;
  const auto run = [&](int64_t seed) {
    set_random_seed(seed);
    const Sequential model = classifier();
    const History history = model.fit(data.x, data.y, {.epochs = 12, .batch_size = 64});
    CHECK_GT(model.evaluate(data.x, data.y)["accuracy"], 0.9);
    return history["loss"];
  };
  const std::vector<double> first = run(3);
  CHECK(run(3) == first);
  CHECK(run(4) != first);
}

TEST_CASE("ten successive losses agree between cpu and the reference") {
  const Halves data;
  std::vector<Tensor> losses;
  for (const Device device : {"cpu", "reference"}) {
    set_random_seed(0);
    const Sequential model = classifier();
    model.to(device);
    losses.emplace_back(Shape{10}, model.fit(data.x, data.y, {.epochs = 10, .batch_size = 150})["loss"]);
  }
  CHECK_CLOSE(losses[0], losses[1], 1e-4);
}

TEST_CASE("a softmax output is traded for its logits") {
  const Sequential model{Input({2}), Activation({.activation = "softmax"})};
  model.compile({.loss = "sparse_categorical_crossentropy"});
  CHECK_EQ(model.evaluate(floats({1, 2}, {0, 40}), integers({1}, {0}))["loss"], Approx(40));
  const Tensor probabilities = model.predict(floats({1, 2}, {0, 40}));
  CHECK_EQ(SparseCategoricalCrossentropy()(integers({1}, {0}), probabilities).item(), Approx(-std::log(1e-7)));
}

TEST_CASE("bad data is refused before training, with its row") {
  const Sequential model = classifier();
  const Tensor x = noise({3, 12, 10, 1}, 1);
  CHECK_ERROR(model.fit(x, integers({3}, {0, 1, 2})), "y, row 2", "label is 2", "0 to 1");
  CHECK_ERROR(model.fit(x, floats({3}, {0, 0.5, 1})), "row 1", "0.5");
  CHECK_ERROR(model.fit(x, integers({2}, {0, 1})), "y has 2 rows", "x has 3");
  CHECK_ERROR(model.fit(x, ops::zeros({3, 2})), "(3, 2)", "categorical_crossentropy");
  CHECK_ERROR(model.fit(x, ops::zeros({3}), {.validation_data = {x, ops::full({3}, -1)}}), "validation_data", "row 0");
  CHECK_ERROR(model.fit(x, ops::zeros({3}), {.validation_split = 0.9}), "empty");
  CHECK_EQ(model.compile_options()->optimizer.iterations(), 0);
  CHECK_CLOSE(model.non_trainable_weights()[0], ops::zeros({19}), 0);
  CHECK_ERROR((Sequential{Input({1})}.fit(ops::zeros({1, 1}), ops::zeros({1}))), "compile");
}

TEST_CASE("a NaN loss stops training and leaves the weights finite") {
  const Sequential model{Input({1}), BatchNormalization(), Dense({.units = 1})};
  model.compile({.loss = "mse"});
  CHECK_ERROR(model.fit(floats({4, 1}, {1, 2, 3, NAN}), ops::zeros({4}), {.batch_size = 2, .shuffle = false}), "NaN",
              "epoch 1, step 2", "row 3 of x");
  for (const Tensor& weight : model.get_weights()) CHECK(std::isfinite(weight.item()));
  CHECK_ERROR(line(1e6).fit(ops::ones({64, 1}), ops::ones({64}), {.batch_size = 1}), "lower learning rate");
}
