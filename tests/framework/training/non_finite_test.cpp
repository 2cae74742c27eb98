// NaN and infinities reach neither weights nor reported numbers.
#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// `fit` fails with these words, eagerly and captured, and leaves the weights as they were.
void check_stops(const std::function<Model()>& make, CompileOptions options, const Tensor& x, const Tensor& y,
                 const std::string& words) {
  for (const bool is_eager : {true, false}) {
    CAPTURE(is_eager);
    const Model model = make();
    model.to(tested_device());
    options.run_eagerly = is_eager;
    model.compile(options);
    const Tensors before = model.get_weights();
    CHECK_ERROR(model.fit(x, y), words, "before that update");
    for (size_t i = 0; i < before.size(); ++i) CHECK_CLOSE(model.get_weights()[i], before[i], 0);
    CHECK_EQ(options.optimizer.iterations(), 0);
  }
}

Model named_dense() { return Sequential{Input({4}), Dense({.units = 2, .name = "head"})}; }

Tensor with_nan_in_row(const Tensor& x, int64_t row) {
  return ops::where(ops::expand_dims(ops::equal(ops::arange(x.shape()[0]), row), 1), NAN, x);
}

}  // namespace

TEST_CASE("a NaN gradient under a finite loss changes nothing") {
  // The slope of a square root at 0 is infinite, and that of the square before it is 0.
  register_loss("distance",
                [](const Tensor& y, const Tensor& guess) { return ops::sqrt(ops::sum(ops::square(y - guess), -1)); });
  check_stops(named_dense, {.optimizer = "adam", .loss = "distance"}, ops::zeros({8, 4}), ops::zeros({8, 2}),
              "the gradient of");
}

TEST_CASE("an update that would overflow changes nothing") {
  check_stops(named_dense, {.optimizer = SGD({.learning_rate = 1e38}), .loss = "mse"}, ops::ones({8, 4}) * 100,
              ops::zeros({8, 2}), "overflow");
}

TEST_CASE("a moving variance that would overflow changes nothing") {
  const auto make = [] { return Sequential{Input({1}), BatchNormalization(), Dense({.units = 1})}; };
  check_stops(make, {.optimizer = "sgd", .loss = "mse"}, floats({2, 1}, {1e30F, -1e30F}), ops::zeros({2, 1}),
              "NaN or infinite");
}

TEST_CASE("NaN in validation or evaluation data is an error that names the row") {
  // The ReLU may turn NaN into 0, and so give a plausible loss.
  const Sequential model{Input({4}), ReLU(), Dense({.units = 2})};
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Tensor x = noise({40, 4}, 1);
  const Tensor y = noise({40, 2}, 2);
  CHECK_ERROR(model.evaluate(with_nan_in_row(x, 37), y), "row 37 of x holds NaN");
  CHECK_ERROR(model.evaluate(x, with_nan_in_row(y, 5)), "row 5 of y holds NaN");
  CHECK_ERROR(model.fit(x, y, {.validation_data = {with_nan_in_row(x, 37), y}}), "validation", "row 37 of x holds NaN");
  CHECK_EQ(model.compile_options()->optimizer.iterations(), 0);
}

TEST_CASE("a loss of the user's may take NaN to mean a missing target") {
  register_loss("masked", [](const Tensor& y, const Tensor& guess) {
    return ops::sum(ops::abs(ops::where(ops::equal(y, y), y, guess) - guess), -1);
  });
  const Sequential model{Input({1}), Identity()};
  model.compile({.loss = "masked"});
  CHECK_EQ(model.evaluate(floats({2, 1}, {1, 2}), floats({2, 1}, {4, NAN}))["loss"], 1.5);
}

TEST_CASE("NaN as an index is an error") {
  const Tensor indices = floats({1, 2}, {0, NAN});
  for (const DType dtype : {DType::float32, DType::int32, DType::int64}) {
    const Sequential model{Input({2}, {.dtype = dtype}), Embedding({.input_dim = 10, .output_dim = 2})};
    model.to(tested_device());
    CHECK_ERROR(model.predict(indices), "an index is NaN");
  }
  CHECK_ERROR(ops::softmax_cross_entropy(ops::zeros({2, 3}), floats({2}, {0, NAN})), "an index is NaN");
}
