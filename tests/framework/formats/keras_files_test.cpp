// What Keras's files say is either computed as Keras computes it, or refused by name.
#include "framework/formats/keras/hdf5_file.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

std::string saved_function(const std::string& name) {
  return R"({"module": "builtins", "class_name": "function", "registered_name": "function", "config": ")" + name +
         "\"}";
}

std::string activation_model(const std::string& activation) {
  return sequential_json("2", R"({"class_name": "Activation", "config": {"activation": )" + activation + "}}");
}

/// A model that passes its input on, with these keys in its compile settings.
Model compiled_identity(const std::string& settings) {
  return model_from_json(sequential_json("2", R"({"class_name": "Identity"})",
                                         R"(, "compile_config": {"optimizer": "sgd", )" + settings + "}"));
}

/// The errors are 1 and 3.
Logs evaluated_on_pair(const Model& model) { return model.evaluate(floats({1, 2}, {1, 3}), floats({1, 2}, {0, 0})); }

/// A model of one call, in which X stands for the input. `layer` holds the layer's keys.
std::string one_call_json(const std::string& layer, std::string node) {
  const std::string input = R"({"class_name": "__keras_tensor__", "config": {"keras_history": ["x", 0, 0]}})";
  for (size_t place = node.find('X'); place != std::string::npos; place = node.find('X')) node.replace(place, 1, input);
  return R"({"class_name": "Functional", "config": {"input_layers": ["x", 0, 0], "output_layers": ["y", 0, 0],
    "layers": [{"class_name": "InputLayer", "config": {"name": "x", "shape": [2]}},
               {"name": "y", )" +
         layer + R"(, "inbound_nodes": [)" + node + "]}]}}";
}

/// The difference of two towers, each of which multiplies by a layer named "fc".
Model model_of_towers() {
  const Input x({1});
  const auto tower = [&](const std::string& name) {
    return Sequential(Layers{Input({1}), Dense({.units = 1, .use_bias = false, .name = "fc"})}, name)(x);
  };
  return Model(x, tower("left") - tower("right"));
}

/// Loads the towers from TensorFlow.js's form, with weights of these names and the values 2, 5, 7.
Model load_tfjs_towers(const std::vector<std::string>& names) {
  Config::Items weights;
  for (const std::string& name : names) {
    weights.push_back(Config::object({{"name", name}, {"shape", Config::list({1, 1})}, {"dtype", "float32"}}));
  }
  const Config group = Config::object({{"paths", Config::list({"shard.bin"})}, {"weights", Config::list(weights)}});
  const Config document = Config::object(
      {{"modelTopology", Config::parse(model_of_towers().to_json())}, {"weightsManifest", Config::list({group})}});
  const TemporaryFolder folder;
  const std::string little_endian_values("\0\0\0\x40\0\0\xa0\x40\0\0\xe0\x40", 12);
  folder.write("shard.bin", little_endian_values.substr(0, 4 * names.size()));
  return load_model(folder.write("model.json", document.dump()));
}

}  // namespace

TEST_CASE("TensorFlow.js weights go to their layers by name, each to one layer") {
  const Tensor one = floats({1, 1}, {1});
  CHECK_EQ(load_tfjs_towers({"left/fc/kernel", "right/fc/kernel"}).predict(one).item<double>(), 2 - 5);
  CHECK_EQ(load_tfjs_towers({"model/right/fc/kernel", "model/left/fc_1/kernel"}).predict(one).item<double>(), 5 - 2);
  CHECK_ERROR(load_tfjs_towers({"fc/kernel"}), "fc/kernel", "told from another");
  CHECK_ERROR(load_tfjs_towers({"fc/kernel", "fc_1/kernel"}), "fc/kernel", "told from another");
  CHECK_ERROR(load_tfjs_towers({"left/fc/kernel", "right/fc/kernel", "head/kernel"}), "head/kernel", "no layer");
}

TEST_CASE("a stored weight that no layer takes is an error") {
  const TemporaryFolder folder;
  const std::string bytes =
      hdf5_bytes({"layers/dense/vars", "layers/dense/gate/vars"},
                 {{"layers/dense/vars/0", floats({1, 1}, {2})}, {"layers/dense/gate/vars/0", floats({1}, {3})}});
  const Sequential model{Input({1}), Dense({.units = 1, .use_bias = false})};
  CHECK_ERROR(model.load_weights(folder.write("m.weights.h5", bytes)), "layers/dense/gate/vars/0", "no layer");
}

TEST_CASE("an argument of a call that nothing takes is an error") {
  const std::string add_layer = R"("class_name": "Add", "config": {"name": "y"})";
  const std::string add_operator = add_layer + R"(, "module": "keras.src.ops.numpy")";
  const auto load = [](const std::string& layer, const std::string& node) {
    return model_from_json(one_call_json(layer, node));
  };
  CHECK_CLOSE(load(add_operator, R"({"args": [X, 3]})").predict(floats({1, 2}, {1, 2})), floats({1, 2}, {4, 5}));
  CHECK_ERROR(load(add_layer, R"({"args": [[X, 3]]})"), "'y'", "constant 3");
  CHECK_ERROR(load(add_layer, R"({"args": [[X, X]], "kwargs": {"scale": 2}})"), "'y'", "'scale'");
  CHECK_ERROR(load(add_operator, R"({"args": [X, 3, 4]})"), "'y'", "takes 2 arguments, got 3");
  CHECK_ERROR(load(add_operator, R"({"args": [X, 3], "kwargs": {"where": X}})"), "'y'", "'where'");
}

TEST_CASE("a user's layer or activation is never taken for the built-in of its name") {
  for (const char* origin : {R"("module": null, "registered_name": "Add")", R"("module": "my_layers")",
                             R"("module": null, "registered_name": "Mine>Add")"}) {
    const std::string layer = R"("class_name": "Add", "config": {"name": "y"}, )" + std::string(origin);
    CHECK_ERROR(model_from_json(one_call_json(layer, R"({"args": [[X, X]]})")), "Add", "author's own");
  }
  for (const std::string& activation :
       {saved_function("swish"), saved_function("Mine>relu"), std::string("\"Mine>elu\"")})
    CHECK_ERROR(model_from_json(activation_model(activation)), "activation", "author's own");
  CHECK_ERROR(
      model_from_json(R"({"keras_version": "2.2.4", "model_config": )" + activation_model("\"hard_swish\"") + "}"),
      "hard_swish", "author's own");

  register_activation("Custom>hard_swish", [](const Tensor& x) { return 3 * x; });
  const Model model = model_from_json(activation_model(saved_function("hard_swish")));
  CHECK_CLOSE(model_from_json(model.to_json()).predict(floats({1, 2}, {1, 2})), floats({1, 2}, {3, 6}));
}

TEST_CASE("a user's loss or metric is never taken for the built-in of its name") {
  const auto check_metric_is_left_out = [](const std::string& rule) {
    const Model model = compiled_identity(R"("loss": "mae", "metrics": [)" + rule + "]");
    for (const Model& opened : {model, model_from_json(model.to_json())}) {
      CHECK_CONTAINS(opened.warnings().back(), "author's own", "left out");
      const Logs logs = evaluated_on_pair(opened);
      CHECK_EQ(std::distance(logs.begin(), logs.end()), 1);
    }
  };
  const std::vector<std::string> own{
      saved_function("mse"), saved_function("Mine>mean_squared_error"), "\"Mine>mse\"",
      R"({"module": null, "class_name": "Huber", "registered_name": "Huber", "config": {}})"};
  for (const std::string& rule : own) {
    INFO(rule);
    const Model model = compiled_identity(R"("loss": )" + rule);
    CHECK_ERROR(evaluated_on_pair(model), "author's own");
    CHECK_ERROR(evaluated_on_pair(model_from_json(model.to_json())), "author's own");
    check_metric_is_left_out(rule);
  }
  check_metric_is_left_out(R"({"class_name": "MeanMetricWrapper", "config": {"name": "p", "fn": "precision"}})");
  CHECK_EQ(evaluated_on_pair(compiled_identity(R"("loss": )" + saved_function("mean_squared_error")))["loss"], 5);

  register_loss("Custom>mae", [](const Tensor& y_true, const Tensor& y_pred) { return ops::sum(y_pred - y_true, -1); });
  const std::string mae = saved_function("mae");
  const Model model = compiled_identity(R"("loss": )" + mae + R"(, "metrics": [)" + mae + "]");
  const Logs logs = evaluated_on_pair(model_from_json(model.to_json()));
  CHECK_EQ(logs["loss"], 4);
  CHECK_EQ(logs["mae"], 4);
}

TEST_CASE("a wrapped metric keeps its name and options when it is saved") {
  const Model model = compiled_identity(R"("loss": "mae", "metrics": [{"class_name": "MeanMetricWrapper",
    "config": {"name": "strict", "fn": "binary_accuracy", "threshold": 2}}])");
  CHECK_EQ(evaluated_on_pair(model_from_json(model.to_json()))["strict"], 0.5);
}

TEST_CASE("Keras 2's decay divides the learning rate by 1 + decay * step") {
  const Model model = model_from_json(sequential_json(
      "1", R"({"class_name": "Dense", "config": {"units": 1, "use_bias": false, "kernel_initializer": "ones"}})",
      R"(, "compile_config": {"loss": "mae", "optimizer": {"class_name": "SGD", "config": {"lr": 0.25, "decay": 1}}})"));
  model.fit(floats({1, 1}, {1}), floats({1, 1}, {0}), {.epochs = 2});
  CHECK_CLOSE(model.get_weights()[0], floats({1, 1}, {1 - 0.25F - 0.125F}));
}

TEST_CASE("a trainable layer in a frozen model trains in Keras 3's files, and not in Keras 2's") {
  const auto trainable_count = [](const std::string& version) {
    const std::string frozen = R"({"class_name": "Sequential", "config": {"trainable": false, "layers": [
      {"class_name": "Dense", "config": {"units": 1, "trainable": true}}]}})";
    const std::string json = sequential_json("1", frozen, R"(, "keras_version": ")" + version + "\"");
    return model_from_json(json).trainable_weights().size();
  };
  CHECK_EQ(trainable_count("3.15.1"), 2);
  CHECK_EQ(trainable_count("2.15.0"), 0);
}

TEST_CASE("a layer serves as an activation, and its weights are its owner's") {
  const Sequential model{Input({1}), Dense({.units = 2, .activation = ActivationFunction(PReLU()), .use_bias = false})};
  model.set_weights({floats({1, 2}, {1, -1}), floats({2}, {0.5, 0.25})});
  const TemporaryFolder folder;
  model.save(folder.path("m.keras"));
  CHECK_CLOSE(load_model(folder.path("m.keras")).predict(floats({1, 1}, {4})), floats({1, 2}, {4, -1}));
  CHECK_ERROR(ActivationFunction(Dropout({.rate = 0.5})), "Dropout", "cannot serve as an activation");
}
