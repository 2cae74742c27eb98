#include <cmath>
#include <sstream>

#include "examples/gan.hpp"
#include "framework/models/model_impl.hpp"
#include "framework/training/step.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

class TwoLayers : public CustomModel {
 public:
  std::string class_name() const override { return "TwoLayers"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    return {head_(hidden_(inputs[0], options), options)};
  }

 private:
  Layer hidden_ =
      add_layer("hidden", Dense({.units = 5, .activation = "tanh", .kernel_regularizer = "l2", .name = "hidden"}));
  Layer head_ = add_layer("head", Dense({.units = 2, .name = "head"}));
};

/// Does by hand what tarn's own step does, with the gradients scaled by `gain`.
class ByHand final : public TwoLayers {
 public:
  void train_step(StepContext& step) const override {
    GradientTape tape;
    const Tensor loss = step.compiled_loss(step.batch().y, step.model().call(step.batch().x, step.options()));
    const Variables weights = step.model().trainable_weights();
    step.optimizer().apply(tape.gradient(loss * gain, weights), weights);
    step.log("mean_x", step.batch().x[0]);
  }
  void test_step(StepContext& step) const override { step.log("mean_y", step.batch().y[0]); }

  double gain = 1;
};

class Forgetful final : public CustomModel {
 public:
  std::string class_name() const override { return "Forgetful"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    return {kept_(lost_(inputs[0], options), options) * scale_};
  }

 private:
  Layer kept_ = add_layer("kept", Dense({.units = 2}));
  Layer lost_ = Dense({.units = 3, .name = "lost"});
  Variable scale_{Tensor::scalar(1), {"loose"}};
};

class ForgetfulLayer final : public LayerImpl {
 public:
  std::string class_name() const override { return "ForgetfulLayer"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override { return lost_.call(inputs, options); }

 private:
  Layer lost_ = Dense({.units = 3, .name = "lost"});
};

class OwnOptimizer final : public TwoLayers {
 public:
  void train_step(StepContext& step) const override {
    GradientTape tape;
    const Tensor loss = ops::mean(ops::square(step.model()(step.batch().x[0])));
    const Variables weights = step.model().trainable_weights();
    unregistered_.apply(tape.gradient(loss, weights), weights);
    step.log("loss", loss);
  }

 private:
  Optimizer unregistered_ = Adam();
};

void check_same_weights(const Layer& got, const Layer& expected, double tolerance) {
  REQUIRE_EQ(got.weights().size(), expected.weights().size());
  for (size_t i = 0; i < got.weights().size(); ++i)
    CHECK_CLOSE(got.get_weights()[i], expected.get_weights()[i], tolerance);
}

std::string all_warnings(const Model& model) {
  std::string text;
  for (const std::string& warning : model.warnings()) text += warning + "\n";
  return text;
}

struct SmallData : TemporaryFolder {
  const Tensor x = noise({20, 3}, 1);
  const Tensor y = noise({20, 2}, 2);
};

}  // namespace

TEST_CASE_FIXTURE(SmallData, "a class trains as the same Sequential does, with or without a step of its own") {
  for (const Model& model : {make_model<TwoLayers>(), make_model<ByHand>()}) {
    const Sequential plain{Input({3}), Dense({.units = 5, .activation = "tanh", .kernel_regularizer = "l2"}),
                           Dense({.units = 2})};
    model.build({unknown, 3});
    model.set_weights(plain.get_weights());
    const auto train = [&](const Model& trained) {
      trained.compile({.optimizer = "adam", .loss = "mse", .metrics = {"mae"}});
      return trained.fit(x, y, {.epochs = 2, .batch_size = 8, .shuffle = false});
    };
    const History got = train(model);
    const History expected = train(plain);
    for (const char* name : {"loss", "mae"}) CHECK_CLOSE(Tensor({2}, got[name]), Tensor({2}, expected[name]), 1e-5);
    check_same_weights(model, plain, 1e-5);
    CHECK_EQ(all_warnings(model), "");
  }
}

TEST_CASE_FIXTURE(SmallData, "a class saves, loads, exports and nests") {
  const Model model = make_model<TwoLayers>();
  model.compile({.optimizer = "adam", .loss = "mse"});
  model.fit(x, y);
  model.get_layer("hidden").set_trainable(false);
  std::ostringstream summary;
  model.summary(summary);
  CHECK_CONTAINS(summary.str(), "hidden", "Total params: 32");
  model.export_onnx(path("m.onnx"));
  CHECK_CONTAINS(contents_of(path("m.onnx")), "Tanh");

  model.save(path("m.keras"));
  CHECK_ERROR(load_model(path("m.keras")), "TwoLayers", "register_layer");
  register_layer("TwoLayers", [](const Config& /*config*/) { return make_model<TwoLayers>(); });
  const Model loaded = load_model(path("m.keras"));
  CHECK_EQ(loaded.evaluate(x, y)["loss"], model.evaluate(x, y)["loss"]);
  CHECK_EQ(loaded.compile_options().value().optimizer.iterations(), 1);
  CHECK_FALSE(loaded.get_layer("hidden").trainable());

  const Sequential outer{Input({3}), model, Dense({.units = 1})};
  outer.save(path("outer.keras"));
  CHECK_CLOSE(load_model(path("outer.keras")).predict(x), outer.predict(x), 0);
  CHECK_ERROR(outer.output_of("hidden"), "C++ class");
}

TEST_CASE_FIXTURE(SmallData, "a step of one's own logs means, follows its members, and lets no infinity in") {
  const auto own = std::make_shared<ByHand>();
  const Model model{Layer(own)};
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const History history = model.fit(x, y, {.batch_size = 8, .validation_data = {x, y}});
  CHECK_EQ(history["mean_x"][0], doctest::Approx(ops::mean(x).item()));
  CHECK_EQ(history["val_mean_y"][0], doctest::Approx(ops::mean(y).item()));
  CHECK_ERROR(model.fit(x, y, {.distributed = true}), "train_step", "ranks");

  own->gain = INFINITY;
  const Tensors before = model.get_weights();
  for (const bool is_eager : {false, true}) {
    model.compile({.optimizer = "adam", .loss = "mse", .run_eagerly = is_eager});
    CHECK_ERROR(model.fit(x, y), "would become NaN or infinite", "epoch 1, step 1");
    for (size_t i = 0; i < before.size(); ++i) CHECK_CLOSE(model.get_weights()[i], before[i], 0);
    CHECK_EQ(model.compile_options().value().optimizer.iterations(), 0);
  }
}

TEST_CASE_FIXTURE(SmallData, "what is used and not registered gets a warning") {
  const Model model = make_model<Forgetful>();
  model(x);
  CHECK_CONTAINS(all_warnings(model), "layer 'lost'", "add_layer", "variable 'loose'", "add_weight");
  const Sequential around{Input({3}), Layer(std::make_shared<ForgetfulLayer>()), Dense({.units = 2})};
  around.compile({.loss = "mse"});
  std::string heard;
  around.fit(x, y, {.on_warning = [&](const std::string& message) { heard += message + "\n"; }});
  CHECK_CONTAINS(heard, "layer 'lost'");
  CHECK_EQ(all_warnings(around), heard);

  const Model careless = make_model<OwnOptimizer>();
  CHECK_ERROR(careless.fit(x, {}), "compile()");
  careless.compile({});
  careless.fit(x, {});
  CHECK_CONTAINS(all_warnings(careless), "no checkpoint keeps", "add_optimizer");
  CHECK_ERROR(careless.evaluate(x, {}), "no loss", "test_step");
}

TEST_CASE_FIXTURE(SmallData, "the example's GAN resumes bit for bit, and compiles once for each batch size") {
  const Tensor images = random::uniform({10, 28, 28, 1}, {.seed = 1});
  const auto fresh = [](int64_t seed) {
    set_random_seed(seed);
    Model gan = make_model<gan_example::Gan>();
    gan.compile({});
    return gan;
  };
  FitOptions options{.epochs = 3, .batch_size = 4};
  const Model straight = fresh(1);
  const History expected = straight.fit(images, {}, options);
  CHECK_EQ(straight.model_impl().training->modes[1].plans->compilations(), 2);
  CHECK_EQ(all_warnings(straight), "");

  // Each epoch asks four times, so this stops in the middle of the second.
  int asked = 0;
  options.checkpoint_dir = path("kept");
  options.callbacks = {HtmlReport({path("logs")})};
  options.is_interrupted = [&] { return ++asked == 6; };
  CHECK_ERROR(fresh(1).fit(images, {}, options), "interrupted in epoch 2");
  options.resume = true;
  const Model resumed = fresh(2);
  const History got = resumed.fit(images, {}, options);
  check_same_weights(resumed, straight, 0);
  CHECK(got["d_loss"] == expected["d_loss"]);
  CHECK(got["g_loss"] == expected["g_loss"]);
  CHECK_CONTAINS(contents_of(path("logs/report.html")), "g_loss");

  straight.save_weights(path("gan.weights.h5"));
  const Model other = fresh(3);
  other.load_weights(path("gan.weights.h5"));
  check_same_weights(other, straight, 0);
}

TEST_CASE_FIXTURE(SmallData, "a model grows from within nested models, and saves") {
  const Dense first({.units = 4, .name = "dense"});
  const Dense second({.units = 4, .name = "deep"});
  const Sequential inner({Input({4}), second, Dense({.units = 4, .name = "last"})}, "inner");
  const Sequential base({Input({3}), first, inner}, "base");
  const Dense stem({.units = 3, .name = "dense"});
  const Model model = Sequential{Input({3}), stem, base, Dense({.units = 1, .name = "last"})};
  CHECK_EQ(model.get_layer("base/inner/deep").name(), "deep");
  CHECK_ERROR(model.output_of("base/nothing"), "no layer named");
  CHECK_ERROR(Sequential({Input({3}), model}).output_of("dense"), "several layers", "base/dense");

  const Model grown(model.inputs(), {model.output_of("base/dense"), model.output_of("deep"), model.outputs()[0]});
  grown.save(path("grown.keras"));
  for (const Model& checked : {grown, load_model(path("grown.keras"))}) {
    const Tensors outputs = checked.predict(Tensors{x});
    CHECK_CLOSE(outputs[0], first(stem(x)), 1e-5);
    CHECK_CLOSE(outputs[1], second(first(stem(x))), 1e-5);
    CHECK_EQ(checked.count_params(), model.count_params());
  }
}

namespace {

class OddKeys final : public CustomModel {
 public:
  std::string class_name() const override { return "OddKeys"; }
  OddKeys() {
    for (const char* key : {"a/b", "vars", "block", "block", "", "optimizer"})
      blocks_.push_back(add_layer(key, Dense(3)));
  }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    Tensor y = inputs[0];
    for (const Layer& block : blocks_) y = block(y);
    return {y};
  }

 private:
  Layers blocks_;
};

class Noisy final : public CustomModel {
 public:
  explicit Noisy(bool has_generator) : has_generator_(has_generator) {}
  std::string class_name() const override { return "Noisy"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    if (!options.training) return {head_(inputs[0])};
    return {head_(inputs[0] + (has_generator_ ? random::normal({3}, {.seed = loose_.next()}) : random::normal({3})))};
  }

 private:
  bool has_generator_;
  random::SeedGenerator loose_{1};
  Layer head_ = add_layer("head", Dense(3));
};

class EveryOtherStep final : public TwoLayers {
 public:
  void train_step(StepContext& step) const override {
    GradientTape tape;
    const Tensor loss = ops::mean(step.model()(step.batch().x[0]));
    const Variables weights = step.model().trainable_weights();
    if (calls_++ % 2 == 0) step.optimizer().apply(tape.gradient(loss, weights), weights);
  }

 private:
  mutable int calls_ = 0;
};

}  // namespace

TEST_CASE("members are saved and loaded under any keys") {
  const TemporaryFolder folder;
  const Tensor x = noise({4, 3}, 1);
  const Model model = make_model<OddKeys>();
  model.compile({.optimizer = "adam", .loss = "mse"});
  model.fit(x, x);
  model.save(folder.path("m.keras"));
  register_layer("OddKeys", [](const Config& /*config*/) { return Layer(std::make_shared<OddKeys>()); });
  CHECK_CLOSE(load_model(folder.path("m.keras")).predict(x), model.predict(x), 0);
}

TEST_CASE("a step that draws unseeded numbers resumes bit for bit") {
  const ScopedSetting allows_fallback("TARN_STRICT_CAPTURE", "0");
  const TemporaryFolder folder;
  const Tensor x = noise({8, 3}, 1);
  const auto trained = [&](int64_t epochs, const char* run) {
    set_random_seed(1);
    const Model model = make_model<Noisy>(false);
    model.compile({.optimizer = "sgd", .loss = "mse"});
    model.fit(x, x, {.epochs = epochs, .batch_size = 4, .checkpoint_dir = folder.path(run), .resume = true});
    return model.predict(x);
  };
  trained(2, "broken");
  CHECK_CLOSE(trained(4, "broken"), trained(4, "whole"), 0);
}

TEST_CASE("state outside the model, and a step that varies from call to call, get a warning") {
  const Tensor x = noise({4, 3}, 1);
  const Model noisy = make_model<Noisy>(true);
  noisy.compile({.optimizer = "sgd", .loss = "mse"});
  noisy.fit(x, x);
  CHECK_CONTAINS(all_warnings(noisy), "no checkpoint keeps", "add_seed_generator");

  const Model alternating = make_model<EveryOtherStep>();
  alternating.compile({.optimizer = "sgd"});
  alternating.fit(Dataset({{x}}));
  CHECK_CONTAINS(all_warnings(alternating), "from one call to the next", "run_eagerly");
}

TEST_CASE("a metric that gives one value for a batch is weighted by the batch's size") {
  const Tensor x = noise({32, 3}, 1);
  const Sequential model{Input({3}), Dense(3)};
  const auto of_batch = [](const Tensor& y, const Tensor& guess) { return ops::mean(ops::square(y - guess)); };
  model.compile({.loss = "mse", .metrics = {Metric(of_batch, "of_batch")}});
  const Logs logs = model.evaluate(x, x, {.batch_size = 31});
  CHECK_EQ(logs["of_batch"], doctest::Approx(logs["loss"]));
}

TEST_CASE("a change to what a registered activation captures is seen") {
  const auto gain = std::make_shared<double>(1);
  register_activation("gained", [gain](const Tensor& x) { return x * *gain; });
  const Sequential model{Input({3}), Activation({.activation = "gained"})};
  const Tensor x = noise({2, 3}, 1);
  model.predict(x);
  *gain = 2;
  CHECK_CLOSE(model.predict(x), 2 * x);
}
