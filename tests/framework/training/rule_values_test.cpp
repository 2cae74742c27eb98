// Losses and metrics against Keras's values, from rule_values.json.
#include <tarn/keras.hpp>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Tensor vector_of(const Config& numbers) {
  std::vector<float> values;
  for (const Config& number : numbers.items()) values.push_back(static_cast<float>(number.as_number()));
  return floats({std::ssize(values)}, values);
}

struct RuleValues {
  const Config table = Config::parse(contents_of(source_path("tests/framework/training/rule_values.json")));
  std::map<std::string, Tensor> arrays;

  RuleValues() {
    for (const Config& entry : table["arrays"].items()) {
      Shape shape;
      from_config(entry.items()[1], shape);
      arrays[entry.items()[0].as_string()] = ops::reshape(vector_of(entry.items()[2]), shape).to(tested_device());
    }
  }

  const Tensor& array(const Config& name) const { return arrays.at(name.as_string()); }
};

}  // namespace

TEST_CASE_FIXTURE(RuleValues, "losses have Keras's values and gradients") {
  for (const Config& row : table["losses"].items()) {
    INFO(row["rule"].dump());
    const Loss from_keras{row["rule"]};
    const Loss loss{from_keras.config()};
    const Tensor y = array(row["y"]);
    const Tensor p = array(row["p"]);
    const Tensor expected = vector_of(row["values"]);
    CHECK_CLOSE(loss(y, p), expected[0], 1e-5);
    if (expected.size() > 1) CHECK_CLOSE(loss(y, p, array("weights")), expected[1], 1e-5);
    const Tensor gradient = grad([&](const Tensor& predicted) { return loss(y, predicted); })(p);
    CHECK_CLOSE(ops::reshape(gradient, {-1}), vector_of(row["gradient"]), 2e-5);
  }
}

TEST_CASE_FIXTURE(RuleValues, "metrics have Keras's values over several batches") {
  for (const Config& row : table["metrics"].items()) {
    INFO(row["rule"].dump());
    const Metric from_keras{row["rule"]};
    const Metric metric{from_keras.config()};
    const Tensors y = ops::split(array(row["y"]), 2, 0);
    const Tensors p = ops::split(array(row["p"]), 2, 0);
    const Config::Items& expected = row["values"].items();
    for (size_t is_weighted = 0; is_weighted < expected.size(); ++is_weighted) {
      const Tensors weights = is_weighted == 1 ? ops::split(array("weights"), 2, 0) : Tensors(2);
      const Tensor totals = metric.measure(y[0], p[0], weights[0]) + metric.measure(y[1], p[1], weights[1]);
      CHECK_EQ(metric.result(totals.to_vector<double>()), doctest::Approx(expected[is_weighted].as_number()));
    }
    CHECK_EQ(metric.name(), row["rule"]["config"]["name"].as_string());
  }
}

TEST_CASE_FIXTURE(RuleValues, "precision, recall and F1 take class numbers") {
  for (const Metric& metric : {Precision(), Recall({.class_id = 1}), F1Score({.average = "weighted"})}) {
    CHECK_EQ(metric(array("classes").to(DType::int64), array("probabilities")),
             metric(array("one_hot"), array("probabilities")));
  }
}

TEST_CASE("an unknown metric in a file is a warning, and training goes on without it") {
  const Model model =
      model_from_json(sequential_json("3", R"({"class_name": "Dense", "config": {"units": 1}})",
                                      R"(, "compile_config": {"loss": "mse", "metrics": ["mae", "wellness"]})"));
  const History history = model.fit(noise({4, 3}, 1), noise({4, 1}, 2));
  CHECK_EQ(history["mae"].size(), 1);
  CHECK_CONTAINS(model.warnings().back(), "wellness", "left out");
  CHECK(model.compile_options()->optimizer.config()["class_name"] == "RMSprop");
  CHECK_CONTAINS(model.to_json(), "wellness");
}

TEST_CASE("a CTC label that is longer than its input names the layer and the row") {
  const Sequential model{Input({3, 2}), Dense(4, {.name = "letters"})};
  model.compile({.optimizer = "sgd", .loss = "ctc"});
  CHECK_ERROR(model.fit(noise({2, 3, 2}, 1), integers({2, 3}, {1, 2, 3, 1, 1, 2})), "'letters'", "row 1", "4 steps");
}

TEST_CASE("fit ends with the moving averages of the weights") {
  const Sequential model{Input({1}), Dense(1, {.use_bias = false, .kernel_initializer = "zeros"})};
  model.compile({.optimizer = SGD({.learning_rate = 1, .use_ema = true, .ema_momentum = 0.5}), .loss = "mae"});
  model.fit(ops::ones({1, 1}), ops::full({1, 1}, 10), {.epochs = 3});
  // The weight goes through 1, 2 and 3, and its average through 1, 1.5 and 2.25.
  CHECK_CLOSE(model.get_weights()[0], floats({1, 1}, {2.25}));
}
