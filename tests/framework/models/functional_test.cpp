#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Layer times(double factor, const std::string& name) {
  return Dense({.units = 1, .use_bias = false, .kernel_initializer = initializers::Constant(factor), .name = name});
}

class Shift final : public LayerImpl {
 public:
  explicit Shift(double amount) : amount_(amount) {}
  std::string class_name() const override { return "Shift"; }
  Config get_config() const override { return Config::object({{"amount", amount_}}); }
  void build(const Specs& inputs) override { gain_ = add_weight({"gain", {inputs[0].shape[-1]}, "ones"}); }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    return {inputs[0] * gain_ + amount_};
  }

 private:
  double amount_;
  Variable gain_;
};

}  // namespace

TEST_CASE("a shared layer has one set of weights, and both calls train it") {
  const Input a({1});
  const Input b({1});
  const Layer shared = times(2, "shared");
  const Model model({a, b}, {shared(a) - shared(b) * 3, Add()({a, b})});
  CHECK_EQ(model.count_params(), 1);

  const Tensors x{floats({1, 1}, {5}), floats({1, 1}, {1})};
  for (const Model& form : {model, model_from_json(model.to_json())}) {
    CHECK_CLOSE(form.predict(x)[0], floats({1, 1}, {4}));
    CHECK_CLOSE(form.predict(x)[1], floats({1, 1}, {6}));
  }
  // The first output is 2 w, so its loss is (2 w)^2 with gradient 8 w, and it has weight 1/2.
  model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse", .loss_weights = {0.5, 1}});
  CHECK_EQ(model.train_on_batch(x, Tensors(2, floats({1, 1}, {0})))["loss"], doctest::Approx(8 + 36));
  CHECK_CLOSE(shared.get_weights()[0], floats({1, 1}, {1.2F}));
}

TEST_CASE("a frozen nested model keeps its weights and statistics under a new head") {
  const Sequential base{Input({3}), Dense({.units = 4}), BatchNormalization()};
  base.set_trainable(false);
  const Input input({3});
  const Model model(input, Dense({.units = 1})(base(input)));
  const Tensors before = model.get_weights();
  model.compile({.loss = "mse"});
  model.fit(noise({8, 3}, 1), noise({8, 1}, 2));
  for (size_t i = 0; i < before.size(); ++i) CHECK_EQ(difference(model.get_weights()[i], before[i], 0).empty(), i < 6);
}

TEST_CASE("a graph that does not hold together is refused") {
  const Input a({1}, {.name = "a"});
  const Input b({1}, {.name = "b"});
  CHECK_ERROR(Model(a, a + b), "input 'b'", "not among");
  CHECK_ERROR(Model(a, times(1, "twin")(times(1, "twin")(a))), "two layers are named 'twin'");
  CHECK_ERROR(Add()({Input({2}), Input({3})}), "Add", "do not broadcast");
}

TEST_CASE("Keras 2's TFOpLambda arithmetic loads, and is saved as operator nodes") {
  const Model model = model_from_json(R"({"class_name": "Model", "keras_version": "2.4.0", "config": {"layers": [
    {"class_name": "InputLayer", "name": "x", "config": {"name": "x", "batch_input_shape": [null, 2]}, "inbound_nodes": []},
    {"class_name": "TFOpLambda", "name": "half", "config": {"name": "half", "function": "math.truediv"},
     "inbound_nodes": [["x", 0, 0, {"y": 2.0}]]},
    {"class_name": "TFOpLambda", "name": "less", "config": {"name": "less", "function": "math.subtract"},
     "inbound_nodes": [["_CONSTANT_VALUE", -1, 1.0, {"y": ["half", 0, 0]}]]}],
    "input_layers": [["x", 0, 0]], "output_layers": [["less", 0, 0]]}})");
  CHECK_EQ(model.to_json().find("TFOpLambda"), std::string::npos);
  CHECK_CLOSE(model_from_json(model.to_json()).predict(floats({1, 2}, {4, -6})), floats({1, 2}, {-1, 4}));
}

TEST_CASE("what tarn lacks is refused by name") {
  const auto load = [](const std::string& layers) { return model_from_json(sequential_json("4, 3", layers)); };
  CHECK_ERROR(load(R"({"class_name": "Hashing"}, {"class_name": "Lambda"})"), "Hashing", "Lambda", "never run");
  CHECK_ERROR(load(R"({"class_name": "BatchNormalization", "config": {"renorm": true}})"), "renorm");
  CHECK_ERROR(load(R"({"class_name": "TimeDistributed", "config": {"layer": {"class_name": "Hashing"}}})"), "Hashing");
  CHECK_ERROR(load(R"({"class_name": "LSTM", "config": {"units": 2, "time_major": true}})"), "time_major");
  CHECK_ERROR(load(R"({"class_name": "Convolution1D", "config": {"nb_filter": 3, "filter_length": 2}})"), "Keras 1");
}

TEST_CASE("an unknown loss is a warning on load, and an error in use") {
  const Model model =
      model_from_json(sequential_json("3", R"({"class_name": "Dense", "config": {"units": 1}})",
                                      R"(, "compile_config": {"optimizer": "adam", "loss": "dice_like"})"));
  CHECK_EQ(model.warnings().size(), 1);
  CHECK_EQ(model.predict(noise({2, 3}, 1)).shape(), Shape{2, 1});
  CHECK_ERROR(model.fit(noise({2, 3}, 1), noise({2, 1}, 1)), "dice_like");
}

TEST_CASE("a user's layer, loss and activation save and load by their names") {
  register_layer("Shift",
                 [](const Config& config) { return Layer(std::make_shared<Shift>(config["amount"].as_number())); });
  register_activation("cube", [](const Tensor& x) { return x * x * x; });
  register_loss("excess", [](const Tensor& y_true, const Tensor& y_pred) { return ops::sum(y_pred - y_true, -1); });
  const Sequential model{Input({2}), Layer(std::make_shared<Shift>(1)), Activation({.activation = "cube"})};
  model.set_weights({floats({2}, {2, 3})});
  model.compile({.loss = "excess"});
  const TemporaryFolder folder;
  model.save(folder.path("own.keras"));
  CHECK_EQ(load_model(folder.path("own.keras")).evaluate(floats({1, 2}, {1, 1}), floats({1, 2}, {1, 0}))["loss"],
           26 + 64);
}

TEST_CASE("a saved model goes on training as if it had never been saved") {
  const Sequential model{Input({3}), Dense({.units = 4, .activation = "tanh"}), BatchNormalization(),
                         Dense({.units = 1})};
  model.compile(
      {.optimizer = Adam({.learning_rate = ExponentialDecay({0.1, 2, 0.5}), .amsgrad = true}), .loss = "mae"});
  const auto train = [](const Model& form) {
    form.fit(noise({6, 3}, 1), noise({6, 1}, 2), {.batch_size = 2, .shuffle = false});
  };
  const TemporaryFolder folder;
  train(model);
  model.save(folder.path("half.keras"));
  const Model loaded = load_model(folder.path("half.keras"));
  train(model);
  train(loaded);
  for (size_t i = 0; i < model.weights().size(); ++i) CHECK_CLOSE(loaded.get_weights()[i], model.get_weights()[i], 0);
}

TEST_CASE("weights that do not fit name the layer and both shapes, and change nothing") {
  const TemporaryFolder folder;
  Sequential{Input({3}), Dense({.units = 4}), Dense({.units = 2})}.save_weights(folder.path("other.weights.h5"));
  const Sequential model{Input({3}), Dense({.units = 4}), Dense({.units = 5, .name = "head"})};
  const Tensor first = model.get_weights()[0];
  CHECK_ERROR(model.load_weights(folder.path("other.weights.h5")), "other.weights.h5", "'head'", "(4, 5)", "(4, 2)");
  CHECK_CLOSE(model.get_weights()[0], first, 0);

  model.save(folder.path("whole.keras"));
  const std::string bytes = contents_of(folder.path("whole.keras"));
  CHECK_ERROR(load_model(folder.write("cut.keras", bytes.substr(0, bytes.size() / 2))), "cut.keras", "cut off");
}

TEST_CASE("a layer that nested models share, and one that is unfrozen in a frozen model, survive saving") {
  const TemporaryFolder folder;
  const Dense shared({.units = 2});
  const Sequential inner{Input({2}), shared, Dense({.units = 2})};
  inner.set_trainable(false);
  shared.set_trainable(true);
  const Input input({2});
  const Model model(input, shared(inner(input)));
  model.save(folder.path("m.keras"));
  const Model loaded = load_model(folder.path("m.keras"));
  CHECK_EQ(loaded.count_params(), 12);
  CHECK_EQ(loaded.trainable_weights().size(), 2);
  CHECK_CLOSE(loaded.predict(noise({3, 2}, 1)), model.predict(noise({3, 2}, 1)), 0);
}

TEST_CASE("an option that would be lost is an error where no warning could be read") {
  CHECK_ERROR(Optimizer(Config::parse(R"({"class_name": "SGD", "config": {"dampening": 5}})")), "'dampening'");
  CHECK_ERROR(Regularizer(Config::parse(R"({"class_name": "L2", "l2": 5})")), "'l2'", "'config'");
}
