// Registers a layer, a loss and an activation, trains and saves a model that uses them, loads it again, and trains a
// new head on its frozen features in a hand-written loop.
#include <filesystem>
#include <iostream>

#include "examples/fashion.hpp"

using namespace tarn;

namespace {

/// Multiplies each channel by a learned gain.
class Gain final : public LayerImpl {
 public:
  explicit Gain(double start) : start_(start) {}

  std::string class_name() const override { return "Gain"; }
  Config get_config() const override { return Config::object({{"start", start_}}); }

  void build(const Specs& inputs) override {
    gain_ = add_weight({.name = "gain", .shape = {inputs[0].shape[-1]}, .initializer = initializers::Constant(start_)});
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {inputs[0] * gain_}; }

 private:
  double start_;
  Variable gain_;
};

void register_own_parts() {
  register_layer("Gain",
                 [](const Config& config) { return Layer(std::make_shared<Gain>(config["start"].as_number())); });
  register_activation("squared_relu", [](const Tensor& x) { return ops::square(ops::relu(x)); });
  register_loss("focal", [](const Tensor& labels, const Tensor& logits) {
    const Tensor surprise = ops::softmax_cross_entropy(logits, labels);
    return ops::square(1 - ops::exp(-surprise)) * surprise;
  });
}

void train_and_save(const IdxData& data, const std::string& path) {
  const Sequential model{
      Input({28, 28, 1}),
      Conv2D({.filters = 16, .kernel_size = 3, .activation = "squared_relu"}),
      Layer(std::make_shared<Gain>(0.5)),
      AdaptiveMaxPooling2D({.output_size = 9}),
      Flatten({.name = "features"}),
      Dense({.units = 10}),
  };
  model.compile({.optimizer = Adam({.learning_rate = 0.005}), .loss = "focal", .metrics = {"accuracy"}});
  model.fit(data.x_train, data.y_train, {.epochs = 2});
  std::cout << "ten classes: " << model.evaluate(data.x_test, data.y_test)["accuracy"] << '\n';
  model.save(path);
}

/// Sandals, sneakers and ankle boots are the odd classes from 5 on.
Tensor is_footwear(const Tensor& labels) {
  return ops::logical_and(ops::greater_equal(labels, 5), ops::mod(labels, 2)).to(DType::float32);
}

}  // namespace

int main(int argc, char** argv) {
  register_own_parts();
  const IdxData data = load_fashion(argc, argv, 10'000);
  const std::string path = std::filesystem::temp_directory_path() / "tarn-fine-tune.keras";
  train_and_save(data, path);

  const Model base = load_model(path);
  std::filesystem::remove(path);
  base.set_trainable(false);
  const Model model(base.inputs(), Dense({.units = 1, .activation = "sigmoid"})(base.output_of("features")));

  const Optimizer optimizer = Adam();
  const Loss loss = BinaryCrossentropy();
  const Variables weights = model.trainable_weights();
  for (int64_t first = 0; first < data.x_train.shape()[0]; first += 32) {
    const std::vector<Slice> rows{{first, first + 32}};
    GradientTape tape;
    const Tensor value =
        loss(is_footwear(ops::slice(data.y_train, rows)), model(ops::slice(data.x_train, rows), {.training = true}));
    optimizer.apply(tape.gradient(value, weights), weights);
  }
  std::cout << "footwear or not: " << Metric("accuracy")(is_footwear(data.y_test), model.predict(data.x_test)) << '\n';
}
