// Optimizers, schedules, metrics and losses in ordinary ops are treated as the built-in ones are.
#include "tests/framework/training/own_rules.hpp"

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Model with_rules(const CompileOptions& options) {
  set_random_seed(3);
  Model model = Sequential{Input({3}), Dense({.units = 4, .activation = "tanh"}), Dense({.units = 1})};
  model.compile(options);
  return model;
}

Tensor whole_state(const Model& model) {
  Variables all = model.compile_options().value().optimizer.variables(model.trainable_weights());
  for (const Variable& weight : model.weights()) all.push_back(weight);
  Tensors rows;
  for (const Variable& variable : all) rows.push_back(ops::reshape(variable.value().to(DType::float32), {-1}));
  return ops::concatenate(rows);
}

Tensor flat_tensor(const Config& nested) {
  std::vector<float> values;
  for (const Config& item : nested.items()) {
    const Config::Items row = item.is_list() ? item.items() : Config::Items{item};
    for (const Config& number : row) values.push_back(static_cast<float>(number.as_number()));
  }
  return floats({std::ssize(values)}, values);
}

/// Runs a built-in optimizer's `update` in place of its kernel.
struct WithoutKernel final : OptimizerImpl {
  explicit WithoutKernel(Optimizer given) : inner(std::move(given)) {}
  std::string class_name() const override { return "WithoutKernel"; }
  std::vector<Slot> slots(const Shape& weight) const override { return inner.impl().slots(weight); }
  void update(Update& u) const override { inner.impl().update(u); }
  Optimizer inner;
};

struct RootOfMinusOne final : OptimizerImpl {
  std::string class_name() const override { return "Adagrad"; }
  std::vector<Slot> slots(const Shape& /*weight*/) const override { return {{"root"}}; }
  void update(Update& u) const override {
    u.weight = u.weight + 1;
    u.slots[0] = ops::sqrt(u.slots[0] - 1);
  }
};

struct SumPerSample final : MetricImpl {
  std::string class_name() const override { return "SumPerSample"; }
  Tensor measure(const Tensor& /*y_true*/, const Tensor& y_pred, const Tensor& /*weights*/) const override {
    return y_pred;
  }
  double result(const std::vector<double>& totals) const override { return totals[0]; }
};

struct OwnRules {
  OwnRules() {
    register_optimizer<FadingMomentum>();
    register_schedule<InverseRootSchedule>();
    register_metric<Overshoots>();
  }
  TemporaryFolder folder;
  Tensor x = noise({20, 3}, 1);
  Tensor y = noise({20, 1}, 2);
};

}  // namespace

TEST_CASE("optimizers give Keras's weights, and its slots in its order") {
  const Config values = Config::parse(contents_of(source_path("tests/framework/training/optimizer_values.json")));
  for (const Config& expected : values["cases"].items()) {
    INFO(expected["optimizer"].dump());
    const Optimizer from_keras(expected["optimizer"]);
    const Optimizer optimizer(from_keras.config());
    Variables weights;
    const auto matrix = [](const Config& rows) { return ops::reshape(flat_tensor(rows), {2, 2}); };
    weights.emplace_back(matrix(values["weights"].items()[0]));
    weights.emplace_back(flat_tensor(values["weights"].items()[1]));
    for (const Config& step : values["gradients"].items()) {
      optimizer.apply({matrix(step.items()[0]), flat_tensor(step.items()[1])}, weights);
    }
    CHECK_CLOSE(ops::concatenate({ops::reshape(weights[0], {-1}), weights[1]}), flat_tensor(expected["weights"]));
    const Variables state = optimizer.variables(weights);
    REQUIRE_EQ(state.size(), expected["variables"].items().size());
    for (size_t i = 0; i < state.size(); ++i) {
      const Tensor own = ops::reshape(state[i].value().to(DType::float32), {-1});
      CHECK_CLOSE(own, flat_tensor(expected["variables"].items()[i]), 1e-5);
    }
  }
}

TEST_CASE_FIXTURE(OwnRules, "the fused kernel does what each optimizer's ops do") {
  for (const Optimizer& fused :
       {SGD({.learning_rate = 0.001}), SGD({.learning_rate = 0.001, .momentum = 0.9, .nesterov = true}),
        Adam({.amsgrad = true}), RMSprop({.momentum = 0.5, .centered = true}), Adagrad()}) {
    const Model by_kernel = with_rules({.optimizer = fused, .loss = "mse"});
    const Model by_ops = with_rules({.optimizer = WithoutKernel(fused), .loss = "mse"});
    for (const Model& model : {by_kernel, by_ops}) model.fit(x, y, {.batch_size = 8, .shuffle = false});
    CHECK_CLOSE(whole_state(by_ops), whole_state(by_kernel), 1e-5);
  }
}

TEST_CASE_FIXTURE(OwnRules, "a user's optimizer is clipped, decayed and constrained") {
  const Optimizer optimizer(Config::parse(
      R"({"class_name": "FadingMomentum", "config": {"decay": 0.5, "lr": 0.5, "weight_decay": 1, "clipvalue": 2}})"));
  const Variable weight(floats({2}, {4, 0}), {.constraint = [](const Tensor& w) { return ops::maximum(w, 0); }});
  optimizer.apply({floats({2}, {10, 1})}, {weight});
  CHECK_CLOSE(weight, floats({2}, {4 - 2 - 0.5, 0}));
  CHECK_ERROR(register_optimizer<RootOfMinusOne>(), "built in", "Custom>Adagrad");
}

TEST_CASE_FIXTURE(OwnRules, "a user's rules are saved, and training goes on with the same bits") {
  const Model model = with_rules(own_rules());
  const FitOptions options{.batch_size = 8, .shuffle = false};
  model.fit(x, y, options);
  model.save(folder.path("own.keras"));
  const Model loaded = load_model(folder.path("own.keras"));
  CHECK(loaded.warnings().empty());
  const History expected = model.fit(x, y, options);
  const History resumed = loaded.fit(x, y, options);
  CHECK_EQ(resumed["overshoots"], expected["overshoots"]);
  CHECK_CLOSE(whole_state(loaded), whole_state(model), 0);
  const auto overshoots = ops::sum(ops::greater(model.predict(x), y + 0.25)).item<double>();
  CHECK_EQ(loaded.evaluate(x, y, {.batch_size = 8})["overshoots"], overshoots);
}

TEST_CASE_FIXTURE(OwnRules, "a user's rules resume from a checkpoint within an epoch") {
  const Model whole = with_rules(own_rules());
  FitOptions options{.epochs = 2, .batch_size = 8};
  const History expected = whole.fit(x, y, options);
  int steps = 2;
  options.checkpoint_dir = folder.path("kept");
  options.resume = true;
  options.is_interrupted = [&] { return --steps == 0; };
  CHECK_ERROR(with_rules(own_rules()).fit(x, y, options), "interrupted");
  const Model resumed = with_rules(own_rules());
  const History history = resumed.fit(x, y, options);
  CHECK_EQ(history["overshoots"], expected["overshoots"]);
  CHECK_CLOSE(whole_state(resumed), whole_state(whole), 0);
}

TEST_CASE_FIXTURE(OwnRules, "a slot that would become NaN stops training and changes nothing") {
  for (const bool is_eager : {true, false}) {
    const Model model = with_rules({.optimizer = RootOfMinusOne(), .loss = "mse", .run_eagerly = is_eager});
    const Tensor before = whole_state(model);
    CHECK_ERROR(model.fit(x, y), "update would overflow or give NaN");
    CHECK_CLOSE(whole_state(model), before, 0);
  }
}

TEST_CASE_FIXTURE(OwnRules, "a file with rules that are not registered opens, and says what it lacks") {
  with_rules({.optimizer = RootOfMinusOne(), .loss = "mse", .metrics = {SumPerSample()}}).save(folder.path("m.keras"));
  const Model loaded = load_model(folder.path("m.keras"));
  CHECK_ERROR(loaded.compile_options().value().optimizer.require_supported(), "author's own", "Custom>Adagrad");
  CHECK_CONTAINS(comma_separated(loaded.warnings()), "author's own", "Custom>SumPerSample", "left out");
}

TEST_CASE_FIXTURE(OwnRules, "a metric whose number of sums depends on the batch is refused") {
  const Model model = with_rules({.loss = "mse", .metrics = {SumPerSample()}});
  CHECK_ERROR(model.evaluate(x, y, {.batch_size = 8}), "sum_per_sample", "must not depend on the batch");
}

TEST_CASE("a lambda serves as a loss and as a metric, and a change to what it captures is seen") {
  double scale = 1;
  const auto error = [&](const Tensor& y_true, const Tensor& y_pred) { return scale * ops::abs(y_true - y_pred); };
  const Sequential model{Input({1}), Identity()};
  model.compile({.loss = error, .metrics = {Metric(error, "gap")}});
  const Tensor x = floats({2, 1}, {1, 2});
  const Tensor y = floats({2}, {2, 5});
  CHECK_EQ(model.evaluate(x, y)["loss"], 2);
  scale = 3;
  CHECK_EQ(model.evaluate(x, y)["gap"], 6);

  model.compile({.loss = Loss(error, {.name = "scaled_gap", .reduction = "sum"})});
  CHECK_ERROR(model_from_json(model.to_json()).evaluate(x, y), "Custom>scaled_gap");
  register_loss("scaled_gap", [](const Tensor& y_true, const Tensor& y_pred) { return ops::abs(y_true - y_pred); });
  CHECK_EQ(model_from_json(model.to_json()).evaluate(x, y)["loss"], 4);
}
