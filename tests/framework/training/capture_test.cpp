// Captured steps against the same steps run op by op, on the tested device.
#include <cmath>

#include "framework/models/model_impl.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Model residual_network(const DataFormat& format) {
  set_random_seed(5);
  const int64_t axis = format.channels_first() ? 1 : -1;
  const auto conv = [&](int64_t stride) {
    return Conv2D({.filters = 13,
                   .kernel_size = 3,
                   .strides = stride,
                   .padding = "same",
                   .data_format = format,
                   .use_bias = false});
  };
  const Input image(format.channels_first() ? Shape{3, 15, 14} : Shape{15, 14, 3});
  const Symbol stem = ReLU()(BatchNormalization({.axis = axis})(conv(1)(image)));
  Symbol x = ReLU()(Add()({stem, BatchNormalization({.axis = axis})(conv(1)(stem))}));
  x = MaxPooling2D({.data_format = format})(
      DepthwiseConv2D({.kernel_size = 3, .data_format = format, .activation = "relu"})(x));
  x = Dropout({.rate = 0.2})(GlobalAveragePooling2D({.data_format = format})(conv(2)(x)));
  Model model(image, Dense({.units = 4, .activation = "softmax", .kernel_constraint = constraints::MaxNorm(1)})(x));
  model.to(tested_device());
  return model;
}

}  // namespace

TEST_CASE("captured and eager training agree, step after step") {
  for (const DataFormat format : {"channels_last", "channels_first"}) {
    std::vector<Tensors> outcomes;
    for (const bool is_eager : {true, false}) {
      const Model model = residual_network(format);
      const Tensor x = noise(model.input_specs()[0].shape.with(0, 53), 1);
      model.compile(
          {.optimizer = SGD({.learning_rate = CosineDecay({0.05, 10}), .momentum = 0.9, .global_clipnorm = 1}),
           .loss = "sparse_categorical_crossentropy",
           .metrics = {"accuracy"},
           .run_eagerly = is_eager});
      const History history = model.fit(x, ops::mod(ops::arange(53), 4), {.epochs = 2, .batch_size = 16});
      Tensors weights = model.get_weights();
      for (Tensor& weight : weights) weight = ops::reshape(weight.to(DType::float32), {-1});
      outcomes.push_back({ops::concatenate(weights), model.predict(x), Tensor({2}, history["loss"]),
                          Tensor({2}, history["accuracy"])});
      CHECK_EQ(model.model_impl().predictions.size(), is_eager ? 0 : 2);
      CHECK_EQ(model.model_impl().predictions.why_eager(), "");
    }
    for (size_t i = 0; i < outcomes[0].size(); ++i) CHECK_CLOSE(outcomes[1][i], outcomes[0][i], 1e-4);
  }
}

TEST_CASE("data that stays on the device trains as data that comes in batches does") {
  std::vector<Tensor> outcomes;
  for (const bool is_streamed : {true, false}) {
    const Model model = residual_network("channels_last");
    model.compile({.optimizer = SGD(), .loss = "sparse_categorical_crossentropy"});
    // A second fit must not replay the first one's data.
    for (const int64_t seed : {1, 2}) {
      const Dataset data =
          Dataset({{noise({21, 15, 14, 3}, seed)}, {ops::mod(ops::arange(21) + seed, 4)}}).shuffled(seed);
      model.fit(is_streamed ? data.map([](const Examples& same) { return same; }) : data,
                {.epochs = 2, .batch_size = 8, .class_weight = {{1, 3.0}}});
    }
    outcomes.push_back(model.predict(noise({2, 15, 14, 3}, 3)));
  }
  CHECK_CLOSE(outcomes[1], outcomes[0], 0);
}

TEST_CASE("a layer that is added after `to` joins the model's device") {
  const Sequential model{Input({3}), Dense({.units = 2})};
  model.to(tested_device());
  model.add(Dense({.units = 4}));
  for (const Variable& weight : model.weights()) CHECK(weight.device() == tested_device());
  CHECK_EQ(model.predict(noise({5, 3}, 1)).shape(), Shape{5, 4});
}

TEST_CASE("a hand-written step is recorded once, and leaves earlier values as they were") {
  const Device device = tested_device();
  const Variable weight(floats({2}, {8, 4}).to(device));
  const Optimizer optimizer = SGD({.learning_rate = 0.25});
  int recordings = 0;
  const CapturedStep step([&](const Tensors& x) {
    ++recordings;
    GradientTape tape;
    const Tensor loss = ops::sum(ops::square(weight - x[0]));
    optimizer.apply({tape.gradient(loss, weight)}, {weight});
    return Tensors{loss};
  });
  const Tensor start = weight;
  for (int i = 0; i < 5; ++i)
    CHECK_EQ(step({ops::zeros({2}, DType::float32, device)})[0].item(), 80 / std::pow(4.0F, i));
  optimizer.set_learning_rate(0.5);
  step({floats({2}, {1, 2}).to(device)});
  CHECK_CLOSE(weight, floats({2}, {1, 2}));
  CHECK_CLOSE(start, floats({2}, {8, 4}));
  CHECK_EQ(recordings, 1);
}

TEST_CASE("a step that reads a value or draws a fresh seed runs op by op") {
  const ScopedSetting lenient("TARN_STRICT_CAPTURE", "0");
  const CapturedStep branching([](const Tensors& x) { return Tensors{x[0].item() > 0 ? x[0] : -x[0]}; });
  CHECK_EQ(branching({Tensor::scalar(2)})[0].item(), 2);
  CHECK_EQ(branching({Tensor::scalar(-3)})[0].item(), 3);
  CHECK_NE(branching.why_eager(), "");
  const CapturedStep noisy([](const Tensors& x) { return Tensors{x[0] + random::normal({})}; });
  CHECK_NE(noisy({Tensor::scalar(0)})[0].item(), noisy({Tensor::scalar(0)})[0].item());
}

TEST_CASE("in strict mode, a step that is not captured fails") {
  const ScopedSetting strict("TARN_STRICT_CAPTURE", "1");
  const CapturedStep branching([](const Tensors& x) { return Tensors{x[0].item() > 0 ? x[0] : -x[0]}; });
  CHECK_ERROR(branching({Tensor::scalar(2)}), "not captured");
}

TEST_CASE("a running step allocates nothing") {
  struct Counting : Backend {
    int allocations = 0;
    std::string name() const override { return "counting"; }
    std::string description() const override { return "the reference's kernels"; }
    void* allocate(int64_t bytes) override { return ++allocations, Backend::allocate(bytes); }
  };
  auto owner = std::make_unique<Counting>();
  const Counting& backend = *owner;
  register_backend(std::move(owner));
  const Sequential model{Input({3}, {.dtype = DType::float64}), Dense({.units = 4}), BatchNormalization(), Dropout(),
                         Dense({.units = 3})};
  model.to(DType::float64);
  model.to(Device("counting"));
  model.compile({.optimizer = "adam", .loss = "mse"});
  const Tensor x = noise({4, 3}, 1).to("counting");
  const ScopedSetting reference_kernels("TARN_NO_FALLBACK", "0");
  model.train_on_batch(x, x);
  const int before = backend.allocations;
  for (int i = 0; i < 3; ++i) model.train_on_batch(x, x);
  CHECK_EQ(backend.allocations, before);
}

TEST_CASE("plans follow changes to the model") {
  const Sequential model{Input({unknown, 2}), Conv1D({.filters = 1, .kernel_size = 1, .kernel_initializer = "ones"}),
                         GlobalAveragePooling1D()};
  model.to(tested_device());
  for (int64_t length = 1; length < 20; ++length)
    CHECK_CLOSE(model.predict(ops::ones({1, length, 2})), floats({1, 1}, {2}));
  const Tensor x = ops::ones({1, 19, 2});
  model.weights()[1].assign(floats({1}, {5}));
  CHECK_CLOSE(model.predict(x), floats({1, 1}, {7}));

  model.compile({.optimizer = "sgd", .loss = "mse"});
  model.train_on_batch(x, floats({1, 1}, {7}));
  model.weights()[1].set_trainable(false);
  model.train_on_batch(x, floats({1, 1}, {0}));
  CHECK_CLOSE(model.weights()[1], floats({1}, {5}));
}

TEST_CASE("a non-finite loss stops a replayed step before it changes anything") {
  const Sequential model{Input({1}), BatchNormalization({.momentum = 0.5}), Dense({.units = 1})};
  model.to(tested_device());
  model.compile({.optimizer = "adam", .loss = "mse"});
  std::vector<float> values(20, 1);
  values[13] = NAN;
  CHECK_ERROR(model.fit(floats({20, 1}, values), ops::ones({20, 1}), {.batch_size = 2, .shuffle = false}), "step 7",
              "row 13");
  CHECK_EQ(model.compile_options()->optimizer.iterations(), 6);
  CHECK_CLOSE(model.weights()[2], floats({1}, {1 - 1 / 64.0F}));
}

TEST_CASE("a captured convolution needs no batch axis") {
  const auto step = [](const Tensors& x) {
    return grad([](const Tensors& a) { return ops::sum(ops::tanh(ops::conv(a[0], a[1], {.padding = "same"}))); })(x);
  };
  const Tensors inputs{noise({64, 64, 8}, 1), noise({3, 3, 8, 8}, 2) / 9};
  for (const size_t i : {0, 1}) CHECK_CLOSE(CapturedStep(step)(inputs)[i], step(inputs)[i], 1e-4);
}
