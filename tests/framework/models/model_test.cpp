#include <sstream>
#include <thread>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Sequential small_cnn() {
  return {Input({unknown, unknown, 3}),
          Conv2D({.filters = 5, .kernel_size = {3, 2}, .activation = "relu", .name = "stem"}),
          BatchNormalization(),
          AveragePooling2D({.padding = "same", .count_include_pad = true}),
          AdaptiveAveragePooling2D({.output_size = {2, 3}}),
          Flatten(),
          Dense({.units = 4})};
}

}  // namespace

TEST_CASE("a model with free spatial sizes predicts on any size, and survives its JSON") {
  const Sequential model = small_cnn();
  model.compile({.optimizer = SGD({.momentum = 0.5}), .loss = "mse", .metrics = {"mae"}});
  CHECK_EQ(model.count_params(), (3 * 2 * 3 + 1) * 5 + 4 * 5 + (30 + 1) * 4);
  CHECK_EQ(model.predict(noise({35, 9, 12, 3}, 1)).shape(), Shape{35, 4});
  CHECK_EQ(model.predict(noise({0, 9, 12, 3}, 1)).shape(), Shape{0, 4});
  const Model copy = model_from_json(model.to_json());
  CHECK_EQ(copy.to_json(), model.to_json());
  copy.set_weights(model.get_weights());
  CHECK_CLOSE(copy.predict(noise({2, 5, 4, 3}, 2)), model(noise({2, 5, 4, 3}, 2)));

  std::ostringstream text;
  model.summary(text);
  CHECK_NE(text.str().find("(None, None, None, 5)"), std::string::npos);
  CHECK_NE(text.str().find("Total params: 239 (229 trainable, 10 not)"), std::string::npos);
}

TEST_CASE("a model moves to another device and float type") {
  const Sequential model = small_cnn();
  const Tensor x = noise({3, 8, 7, 3}, 1);
  const Tensor before = model.predict(x);
  model.to("reference");
  model.to(DType::float64);
  CHECK_EQ(model.weights()[0].value().device().name(), "reference");
  CHECK_EQ(model.predict(x).dtype(), DType::float64);
  CHECK_CLOSE(model.predict(x), before);
}

TEST_CASE("threads may predict at once, even before the weights exist") {
  const Sequential model = small_cnn();
  const Tensor x = noise({9, 20, 20, 3}, 1);
  Tensors results(4);
  std::vector<std::thread> threads;
  for (Tensor& result : results) threads.emplace_back([&] { result = model.predict(x); });
  for (std::thread& thread : threads) thread.join();
  for (const Tensor& result : results) CHECK_CLOSE(result, model.predict(x), 0);
}

TEST_CASE("parameters are counted without allocating them") {
  const Model model =
      model_from_json(sequential_json("1000000", R"({"class_name": "Dense", "config": {"units": 1000000}})"));
  CHECK_EQ(model.count_params(), 1'000'001'000'000);
  CHECK_ERROR(model.predict(ops::zeros({1, 1'000'000})), "weight 'dense/kernel'", "GB of memory");
}

TEST_CASE("a config without an input shape takes it from the options or the first data") {
  const std::string json =
      R"({"class_name": "Sequential", "config": {"layers": [{"class_name": "Dense", "config": {"units": 2}}]}})";
  CHECK_EQ(model_from_json(json, {.input_shapes = {{5}}}).count_params(), 12);
  const Model model = model_from_json(json);
  CHECK_ERROR(model.summary(), "no input shape");
  model.predict(noise({1, 3}, 1));
  CHECK_EQ(model.count_params(), 8);
}

TEST_CASE("a missing channel axis is added, and flat rows are reshaped") {
  const Sequential model{Input({3, 2, 1}), Conv2D({.filters = 2, .kernel_size = 2})};
  const Tensor x = noise({4, 3, 2, 1}, 1);
  CHECK_CLOSE(model.predict(ops::squeeze(x, -1)), model(x));
  CHECK_CLOSE(model.predict(ops::reshape(x, {4, 6})), model(x));
  CHECK_ERROR(model.predict(noise({4, 2, 3}, 1)), "(4, 2, 3)", "(None, 3, 2, 1)");
}

TEST_CASE("faults in a model name the layer and the cause") {
  CHECK_ERROR((Sequential{Input({2, 2, 1}), Conv2D({.filters = 1, .kernel_size = 3, .name = "stem"})}), "layer 'stem'",
              "window of 3", "input of 2");
  CHECK_ERROR((Sequential{Input({unknown, 4}), Flatten(), Dense({.units = 1, .name = "head"})}), "'head'", "free");
  CHECK_ERROR((Sequential{ReLU({.name = "a"}), ReLU({.name = "a"})}), "two layers are named 'a'");
  CHECK_ERROR(model_from_json(sequential_json(
                  "4", R"({"class_name": "Dence"}, {"class_name": "Hashing", "config": {"name": "buckets"}})")),
              "Dence (did you mean 'Dense'?)", "Hashing 'buckets'");
  CHECK_ERROR(model_from_json("[1]"), "expected a Keras model");
}
