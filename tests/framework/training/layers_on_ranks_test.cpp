// Every rank of an MPI job runs this program. Each trains a model alone and then with the others, and compares.
#include <tarn/keras.hpp>

#include <cmath>

#include "tests/framework/training/own_rules.hpp"
#include "tests/layers/layer_cases.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// In batches of 5, these give uneven shares, and a last batch that leaves a rank without samples.
constexpr int64_t training_samples = 11;
constexpr int64_t validation_samples = 7;
constexpr int64_t batch_size = 5;

Tensors data_for(const Specs& specs, int64_t count, int64_t seed) {
  Tensors arrays;
  for (const TensorSpec& spec : specs) {
    const Shape shape = spec.shape.with(0, count);
    ++seed;
    arrays.push_back(is_floating(spec.dtype) ? noise(shape, seed)
                                             : random::uniform(shape, {.maxval = 5, .seed = seed}).to(spec.dtype));
  }
  return arrays;
}

/// The training and validation losses of two epochs, and all the weights after them in one row.
Tensors trained(const std::function<Model()>& make, bool distributed) {
  set_random_seed(7);
  const Model model = make();
  model.compile({.optimizer = SGD({.learning_rate = 0.002}), .loss = "mse"});
  const ValidationData validation{data_for(model.input_specs(), validation_samples, 30),
                                  data_for(model.output_specs(), validation_samples, 40)};
  const History history = model.fit(
      data_for(model.input_specs(), training_samples, 10), data_for(model.output_specs(), training_samples, 20),
      {.epochs = 2, .batch_size = batch_size, .validation_data = validation, .distributed = distributed});
  Tensors weights;
  for (const Tensor& weight : model.get_weights()) weights.push_back(ops::reshape(weight.to(DType::float32), {-1}));
  return {Tensor({2}, history["loss"]), Tensor({2}, history["val_loss"]), ops::concatenate(weights)};
}

void check_ranks_agree(const std::function<Model()>& make) {
  const Tensors alone = trained(make, false);
  const Tensors shared = trained(make, true);
  CHECK(std::isfinite(ops::sum(alone[1]).item()));
  for (size_t i = 0; i < alone.size(); ++i) CHECK_CLOSE(shared[i], alone[i], 1e-4);
}

/// The layer of a case, with weights before it, so that its gradient matters, and after it.
Model between_weights(const LayerCase& entry) {
  Symbols inputs;
  Symbols arguments;
  for (const Tensor& x : entry.inputs) {
    inputs.push_back(Input(x.shape().from(1), {.dtype = x.dtype()}));
    arguments.push_back(is_floating(x.dtype()) ? PReLU({.alpha_initializer = "ones"})(inputs.back()) : inputs.back());
  }
  const Symbol output = layer_from_config(entry.description).connect(arguments)[0];
  return {inputs, Symbols{Dense({.units = 2})(Flatten()(output))}};
}

/// Runs its inner layer with the time axis folded into the batch.
class FoldedTime final : public LayerImpl {
 public:
  explicit FoldedTime(const Layer& inner) : inner_(add_layer("inner", inner)) {}
  std::string class_name() const override { return "FoldedTime"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    const Shape& shape = inputs[0].shape();
    const Tensor folded = inner_.call({ops::reshape(inputs[0], {-1, shape[2]})}, options)[0];
    return {ops::reshape(folded, {-1, shape[1], shape[2]})};
  }

 private:
  Layer inner_;
};

/// Uses the whole batch in the three ways that a user's layer can.
class BatchAware final : public LayerImpl {
 public:
  std::string class_name() const override { return "BatchAware"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    const Tensor energy = ops::all_reduce(ops::mean(ops::square(inputs[0]), 0) * options.shard.share(), options.shard);
    const Tensor by_op = ops::batch_norm_training(ops::tanh(inputs[0]), {}, {}, {.epsilon = 0.1}).output;
    return {inputs[0] / (energy + 1) + by_op + inner_(inputs[0], {.training = options.training})};
  }

 private:
  Layer inner_ = add_layer("inner", BatchNormalization({.epsilon = 0.1}));
};

class NormalizingModel final : public CustomModel {
 public:
  std::string class_name() const override { return "NormalizingModel"; }
  Tensors call(const Tensors& inputs, const CallOptions& options) const override {
    return {dropout_(norm_(dense_(inputs[0], options), options), options)};
  }

 private:
  Layer dense_ = add_layer("dense", Dense({.units = 4, .activation = "tanh"}));
  Layer norm_ = add_layer("norm", BatchNormalization({.epsilon = 0.1}));
  Layer dropout_ = add_layer("dropout", Dropout({.rate = 0.3}));
};

}  // namespace

TEST_CASE("every layer gives one process's numbers on several ranks") {
  for (const LayerCase& entry : layer_cases()) {
    INFO(entry.title());
    check_ranks_agree([&] { return between_weights(entry); });
  }
}

TEST_CASE("so do layers that see time folded into the batch") {
  const std::vector<std::function<Layer()>> makers{
      [] { return Dropout({.rate = 0.4}); }, [] { return GaussianNoise({.stddev = 1}); },
      [] { return BatchNormalization(); }, [] { return LayerNormalization(); }};
  for (const std::function<Layer()>& make : makers) {
    INFO(serialize_layer(make()).dump());
    check_ranks_agree([&] {
      return Sequential{Input({3, 4}), Dense({.units = 4}), Layer(std::make_shared<FoldedTime>(make()))};
    });
  }
}

TEST_CASE("a dropout mask that samples share is shared among ranks too") {
  check_ranks_agree([] {
    return Sequential{Input({3, 8}), Dense({.units = 8}), Dropout({.rate = 0.5, .noise_shape = Shape{1, 3, 8}})};
  });
}

TEST_CASE("a user's layer reaches the whole batch, by an all-reduce or through batch normalization") {
  check_ranks_agree([] { return Sequential{Input({3}), Dense({.units = 4}), Layer(std::make_shared<BatchAware>())}; });
}

TEST_CASE("a user's optimizer, schedule and metric give one process's numbers") {
  const auto results = [](bool distributed) {
    set_random_seed(7);
    const Sequential model{Input({3}), Dense({.units = 2})};
    model.compile(own_rules());
    const History history = model.fit(noise({training_samples, 3}, 1), noise({training_samples, 2}, 2),
                                      {.epochs = 2, .batch_size = batch_size, .distributed = distributed});
    return Tensors{Tensor({2}, history["overshoots"]), model.get_weights()[0]};
  };
  const Tensors alone = results(false);
  const Tensors shared = results(true);
  CHECK_CLOSE(shared[0], alone[0], 0);
  CHECK_CLOSE(shared[1], alone[1], 1e-5);
}

TEST_CASE("a model that is written as a class gives one process's numbers") {
  check_ranks_agree([] {
    Model model = make_model<NormalizingModel>();
    model.build({unknown, 3});
    return model;
  });
}

TEST_CASE("masks, and losses and metrics of the whole batch, give one process's numbers") {
  // Each sample is padded from another step on.
  const Tensor lengths = ops::mod(ops::arange(training_samples, DType::int64), 4) + 2;
  const Tensor is_shown = ops::less(ops::arange(5, DType::int64), ops::expand_dims(lengths, 1));
  const Tensor x = noise({training_samples, 5, 3}, 1) * ops::expand_dims(is_shown, -1);
  const Tensor y = ops::one_hot(ops::argmax(noise({training_samples, 5, 2}, 2)), 2);
  for (const char* loss : {"dice", "hinge", "categorical_focal_crossentropy", "ctc"}) {
    INFO(std::string(loss));
    const auto results = [&](bool distributed) {
      set_random_seed(7);
      const Sequential model{Input({5, 3}), Masking(), BatchNormalization({.epsilon = 0.1}),
                             GRU(3, {.return_sequences = true}), Dense(2, "softmax")};
      const bool is_ctc = loss == std::string("ctc");
      const std::vector<Metric> metrics{"mae", "tversky", "r2_score", F1Score({.average = "macro"})};
      model.compile({.optimizer = Lamb({.learning_rate = 0.05, .use_ema = true, .gradient_accumulation_steps = 2}),
                     .loss = loss,
                     .metrics = is_ctc ? std::vector<Metric>() : metrics});
      const History history = model.fit(x, is_ctc ? ops::ones({training_samples, 1}) : y,
                                        {.epochs = 2, .batch_size = batch_size, .distributed = distributed});
      Tensors all = model.get_weights();
      all.emplace_back(Shape{2}, history["loss"]);
      for (const Metric& metric : model.compile_options()->metrics) all.emplace_back(Shape{2}, history[metric.name()]);
      return all;
    };
    const Tensors alone = results(false);
    const Tensors shared = results(true);
    for (size_t i = 0; i < alone.size(); ++i) CHECK_CLOSE(shared[i], alone[i], 1e-3);
  }
}
