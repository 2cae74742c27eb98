// When a captured step is compiled again, and when its plan still serves.
#include "autograd/capture/passes.hpp"
#include "autograd/capture/plan.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/step.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// A user's layer that does whatever its member says at the moment.
class Changeable final : public LayerImpl {
 public:
  using Body = std::function<Tensor(const Tensor&)>;

  explicit Changeable(Body given) : body(std::move(given)) {}
  std::string class_name() const override { return "Changeable"; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {body(inputs[0])}; }

  Body body;
};

/// A user's op, whose attribute tarn cannot see.
class AddConstant final : public Op {
 public:
  explicit AddConstant(float amount) : amount_(amount) {}
  std::string_view name() const override { return "add_constant"; }
  Specs infer(const Specs& in) const override { return in; }
  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    for (int64_t i = 0; i < in[0].size(); ++i) out[0].as<float>()[i] = in[0].as<float>()[i] + amount_;
  }

 private:
  float amount_;
};

/// y = x, with one weight that starts at 1.
Dense unit_dense() { return Dense({.units = 1, .use_bias = false, .kernel_initializer = "ones"}); }

float predicted(const Model& model) { return model.predict(ops::ones({1, 1})).item(); }
int64_t prediction_compilations(const Model& model) { return model.model_impl().predictions.compilations(); }
int64_t training_compilations(const Model& model) {
  return model.model_impl().training->modes[1].plans->compilations();
}

}  // namespace

TEST_CASE("a user's layer keeps its plan until it does something else") {
  double factor = 2;
  const auto layer = std::make_shared<Changeable>([&](const Tensor& x) { return x * factor; });
  const Sequential model{Input({1}), unit_dense(), Layer(layer)};
  for (int i = 0; i < 3; ++i) CHECK_EQ(predicted(model), 2);
  CHECK_EQ(prediction_compilations(model), 1);
  factor = 5;
  CHECK_EQ(predicted(model), 5);

  // Another op, other attributes, operands in another order, another variable, and no op at all.
  const Variable three(Tensor::scalar(3));
  const Variable four(Tensor::scalar(4));
  const auto padded_sum = [](double value) {
    return [=](const Tensor& x) { return ops::sum(ops::pad(x, {{0, 0}, {0, 1}}, value), 1, true); };
  };
  const std::vector<std::pair<Changeable::Body, float>> changes{{[](const Tensor& x) { return x + 5; }, 6},
                                                                {padded_sum(1), 2},
                                                                {padded_sum(2), 3},
                                                                {[&](const Tensor& x) { return x - three; }, -2},
                                                                {[&](const Tensor& x) { return three - x; }, 2},
                                                                {[&](const Tensor& x) { return four - x; }, 3},
                                                                {[](const Tensor& x) { return x; }, 1}};
  for (const auto& [body, expected] : changes) {
    layer->body = body;
    const int64_t before = prediction_compilations(model);
    for (int i = 0; i < 2; ++i) CHECK_EQ(predicted(model), expected);
    CHECK_EQ(prediction_compilations(model), before + 1);
  }
}

TEST_CASE("the attributes of a user's op are followed without compiling, even on a weight alone") {
  float amount = 1;
  const Variable weight(Tensor::scalar(10));
  const auto body = [&](const Tensor& x) {
    return apply_op<AddConstant>({x}, amount) + apply_op<AddConstant>({weight}, amount);
  };
  const Sequential model{Input({1}), Layer(std::make_shared<Changeable>(body))};
  CHECK_EQ(predicted(model), 13);
  amount = 2;
  CHECK_EQ(predicted(model), 15);
  CHECK_EQ(prediction_compilations(model), 1);
}

TEST_CASE("users' layers that assign a variable, or pass a tensor behind the model's back, keep their plan too") {
  const Variable calls(Tensor::scalar(0));
  double step = 1;
  Tensor skipped;
  const auto first = [&](const Tensor& x) {
    calls.assign(calls + step);
    skipped = x;
    return x * 0;
  };
  const auto second = [&](const Tensor& x) { return x + skipped * calls; };
  const Sequential model{Input({1}), Layer(std::make_shared<Changeable>(first)),
                         Layer(std::make_shared<Changeable>(second))};
  for (const float expected : {1.0F, 2.0F, 3.0F}) CHECK_EQ(predicted(model), expected);
  CHECK_EQ(prediction_compilations(model), 1);
  step = 10;
  CHECK_EQ(predicted(model), 13);
}

TEST_CASE("training sees a change to a user's layer, even one that only its gradient shows") {
  double slope = 1;
  const auto body = [&](const Tensor& x) {
    const auto rule = [&](const Tensors&, const Tensor&, const Tensor& upstream) { return Tensors{upstream * slope}; };
    return custom_gradient([](const Tensor& y) { return y; }, rule)(x);
  };
  const Sequential model{Input({1}), unit_dense(), Layer(std::make_shared<Changeable>(body))};
  model.compile({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse"});
  // Each step multiplies the weight by 1 - slope / 2.
  for (int i = 0; i < 2; ++i) model.train_on_batch(ops::ones({1, 1}), ops::zeros({1, 1}));
  CHECK_EQ(predicted(model), 0.25);
  CHECK_EQ(training_compilations(model), 1);
  slope = -2;
  model.train_on_batch(ops::ones({1, 1}), ops::zeros({1, 1}));
  CHECK_EQ(predicted(model), 0.5);
}

TEST_CASE("freezing and unfreezing switches between two plans, and leaves other models alone") {
  const Dense first = unit_dense();
  const Dense second = unit_dense();
  const Sequential model{Input({1}), first, second};
  const Sequential bystander{Input({1}), unit_dense()};
  model.compile({.optimizer = SGD({.learning_rate = 0.01}), .loss = "mse"});
  for (int i = 0; i < 6; ++i) {
    const bool is_frozen = i % 2 == 1;
    first.set_trainable(!is_frozen);
    const float before = first.get_weights()[0].item();
    model.train_on_batch(ops::ones({1, 1}), ops::zeros({1, 1}));
    CHECK_EQ(first.get_weights()[0].item() == before, is_frozen);
    predicted(model);
    predicted(bystander);
  }
  CHECK_EQ(training_compilations(model), 2);
  CHECK_EQ(prediction_compilations(model), 1);
  CHECK_EQ(prediction_compilations(bystander), 1);

  model.to(DType::float64);
  CHECK_EQ(model.predict(ops::ones({1, 1})).dtype(), DType::float64);
  CHECK_EQ(model.model_impl().predictions.size(), 1);
  CHECK_EQ(predicted(bystander), 1);
  CHECK_EQ(prediction_compilations(bystander), 1);
}

TEST_CASE("a step that builds its layers is captured, and one that makes new ones each time is not") {
  struct Assigning final : LayerImpl {
    Variable weight;
    std::string class_name() const override { return "Assigning"; }
    void build(const Specs& /*inputs*/) override {
      weight = add_weight({.name = "weight", .shape = {1}});
      weight.assign(ops::full({1}, 7));
    }
    Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {inputs[0] * weight}; }
  };
  const Layer layer(std::make_shared<Assigning>());
  const CapturedStep building([&](const Tensors& x) { return layer.call(x); });
  for (int i = 0; i < 2; ++i) CHECK_EQ(building({ops::ones({1})})[0].item(), 7);
  CHECK_EQ(building.why_eager(), "");
  CHECK_EQ(predicted(Sequential{Input({1}), Layer(std::make_shared<Assigning>())}), 7);

  const ScopedSetting lenient("TARN_STRICT_CAPTURE", "0");
  const CapturedStep fresh([](const Tensors& x) { return Dense({.units = 1}).call(x); });
  CHECK_NE(fresh({ops::ones({1, 1})})[0].item(), fresh({ops::ones({1, 1})})[0].item());
  CHECK_CONTAINS(fresh.why_eager(), "fresh seed");
}

TEST_CASE("a model says once why it runs op by op, even if its layer hides the error") {
  const ScopedSetting lenient("TARN_STRICT_CAPTURE", "0");
  const auto reading = [](const Tensor& x) {
    try {
      return x * ops::max(x).item();
    } catch (const Error&) {
      return x;
    }
  };
  const Sequential model{Input({1}), Layer(std::make_shared<Changeable>(reading))};
  for (const int64_t samples : {1, 2, 1})
    CHECK_CLOSE(model.predict(ops::full({samples, 1}, 3)), ops::full({samples, 1}, 9));
  REQUIRE_EQ(model.warnings().size(), 1);
  CHECK_CONTAINS(model.warnings()[0], "prediction step", "op by op", "use ops instead of reading");
}

TEST_CASE("an error while a step is recorded surfaces, and the step does not run") {
  const ScopedSetting lenient("TARN_STRICT_CAPTURE", "0");
  int runs = 0;
  const CapturedStep step([&](const Tensors& x) {
    ++runs;
    return Tensors{x[0] + ops::ones({3})};
  });
  CHECK_ERROR(step({ops::ones({2})}), "add");
  CHECK_EQ(runs, 1);
  CHECK_EQ(step.why_eager(), "");
}

TEST_CASE("a captured assignment converts its value, as an eager one does") {
  const Variable count(Tensor::scalar(0, DType::int64));
  const CapturedStep step([&](const Tensors& x) {
    count.assign(count + x[0]);
    return Tensors{count};
  });
  step({Tensor::scalar(2.5)});
  CHECK_EQ(step({Tensor::scalar(2.5)})[0].item<int64_t>(), 4);
}

TEST_CASE("plans for other shapes share their hoisted values, and all follow the weights") {
  const Variable kernel(noise({3, 3, 16, 16}, 1));
  const auto step = [&](const Tensors& x) { return Tensors{ops::conv(x[0], kernel * 2, {.padding = "same"})}; };
  const capture::SharedMemory shared;
  const auto plan_for = [&](const Tensor& x) {
    capture::Recording recording = capture::trace(step, {x});
    capture::optimise(recording);
    return std::make_unique<capture::Plan>(std::move(recording), shared);
  };
  // The last is too small for the Winograd tiles of the others, so its weights are packed differently.
  const Tensors inputs{noise({4, 16, 16, 16}, 2), noise({3, 20, 16, 16}, 3), noise({1, 1, 1, 16}, 4)};
  std::vector<std::unique_ptr<capture::Plan>> plans;
  for (const Tensor& x : inputs) plans.push_back(plan_for(x));
  CHECK(plans[0]->hoisted().sizes() == plans[1]->hoisted().sizes());
  CHECK(plans[0]->hoisted().sizes() != plans[2]->hoisted().sizes());
  for (const int64_t seed : {5, 6}) {
    kernel.assign(noise(kernel.shape(), seed));
    for (size_t i = 0; i < plans.size(); ++i) CHECK_CLOSE(plans[i]->run({inputs[i]})[0], step({inputs[i]})[0], 1e-5);
  }
}

TEST_CASE("a cache is bounded by bytes, and drops the plan that was used longest ago") {
  constexpr int64_t megabyte = 1 << 20;
  capture::PlanCache cache(capture::PlanCache::make_shared_memory(), 6 * megabyte + megabyte / 2);
  const auto with_a_megabyte = [](const Tensors& x) { return Tensors{ops::sum(x[0]) + ops::ones({megabyte / 4})}; };
  const auto run = [&](int64_t length) { return cache.run(with_a_megabyte, {ops::ones({length})})[0]; };
  for (int64_t length = 2; length < 20; ++length) {
    run(1);
    CHECK_EQ(ops::max(run(length)).item(), static_cast<float>(length + 1));
  }
  CHECK_EQ(cache.size(), 6);
  CHECK_EQ(cache.compilations(), 19);
}
