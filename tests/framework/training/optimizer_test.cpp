#include <cmath>
#include <numbers>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// The weight after two steps from 1, with the gradients 2 and -1. It is the same in every lane and on both devices.
void check_two_steps(const Optimizer& prototype, double expected) {
  for (const Device device : {"cpu", "reference"}) {
    const Optimizer optimizer(prototype.config());
    const Variable weight(ops::ones({19}, DType::float32, device));
    for (const double gradient : {2, -1})
      optimizer.apply({ops::full({19}, gradient, DType::float32, device)}, {weight});
    CHECK_CLOSE(weight, ops::full({19}, expected), 3e-6);
    CHECK_EQ(optimizer.iterations(), 2);
  }
}

}  // namespace

TEST_CASE("SGD keeps the rate inside its velocity") {
  check_two_steps(SGD({.learning_rate = 0.1}), 0.9);
  check_two_steps(SGD({.learning_rate = 0.1, .momentum = 0.8}), 1 - 0.2 - 0.06);
  check_two_steps(SGD({.learning_rate = 0.1, .momentum = 0.8, .nesterov = true}), 1 - 0.36 + 0.052);
  check_two_steps(SGD({.learning_rate = PiecewiseConstantDecay({{0}, {0.1, 0.5}}), .momentum = 0.5}), 1 - 0.2 + 0.4);
}

TEST_CASE("Adam adds epsilon to the uncorrected root, and AdamW decays first") {
  // With both betas at 1/2, the means are 1 and 0, and the squares 2 and 3/2.
  const double first = 0.1 * std::sqrt(0.5) / 0.5 / (std::sqrt(2.0) + 0.25);
  check_two_steps(Adam({.learning_rate = 0.1, .beta_1 = 0.5, .beta_2 = 0.5, .epsilon = 0.25}), 1 - first);
  check_two_steps(AdamW({.learning_rate = 0.1, .weight_decay = 2, .beta_1 = 0.5, .beta_2 = 0.5, .epsilon = 0.25}),
                  (0.8 - first) * 0.8);
  check_two_steps(Adam({.learning_rate = 0.1, .beta_1 = 0, .beta_2 = 0.5, .epsilon = 0, .amsgrad = true}),
                  1 - 0.1 + 0.1 * std::sqrt(0.75) / std::sqrt(2.0));
}

TEST_CASE("RMSprop and Adagrad put epsilon inside the root") {
  check_two_steps(RMSprop({.learning_rate = 0.1, .rho = 0.5, .epsilon = 2}), 1 - 0.1 + 0.1 / std::sqrt(3.5));
  check_two_steps(RMSprop({.learning_rate = 0.1, .rho = 0.5, .momentum = 0.5, .epsilon = 3, .centered = true}),
                  1 - 0.1 - 0.05 + 0.1 / std::sqrt(4.5));
  check_two_steps(Adagrad({.learning_rate = 0.3, .initial_accumulator_value = 4, .epsilon = 1}),
                  1 - 0.2 + 0.3 / std::sqrt(10.0));
}

TEST_CASE("each kind of clipping scales as Keras does") {
  const auto step = [](SGDOptions options) {
    options.learning_rate = 1;
    const Variables weights{Variable(ops::zeros({2})), Variable(ops::zeros({1}))};
    SGD(options).apply({floats({2}, {3, 4}), floats({1}, {-12})}, weights);
    return ops::concatenate({weights[0], weights[1]});
  };
  CHECK_CLOSE(step({.clipnorm = 6}), floats({3}, {-3, -4, 6}));
  CHECK_CLOSE(step({.clipvalue = 3.5}), floats({3}, {-3, -3.5, 3.5}));
  CHECK_CLOSE(step({.global_clipnorm = 6.5}), floats({3}, {-1.5, -2, 6}));
  CHECK_ERROR(SGD({.clipnorm = 1, .clipvalue = 1}), "only one");
}

TEST_CASE("a step leaves a value that was read earlier as it was") {
  const Variable weight(ops::ones({3}));
  const Tensor earlier = ops::reshape(weight, {3, 1});
  SGD().apply({ops::ones({3})}, {weight});
  CHECK_CLOSE(earlier, ops::ones({3, 1}));
  CHECK_CLOSE(weight, ops::full({3}, 0.99));
}

TEST_CASE("schedules give the rates of their formulas") {
  using doctest::Approx;
  const LearningRate cosine =
      CosineDecay({.initial_learning_rate = 1, .decay_steps = 8, .alpha = 0.1, .warmup_target = 5, .warmup_steps = 4});
  CHECK_EQ(cosine.at(0), Approx(1));
  CHECK_EQ(cosine.at(3), Approx(4));
  CHECK_EQ(cosine.at(6), Approx(5 * (0.1 + 0.45 * (1 + std::cos(std::numbers::pi / 4)))));
  CHECK_EQ(cosine.at(99), Approx(0.5));
  CHECK_EQ(CosineDecayRestarts({.initial_learning_rate = 2, .first_decay_steps = 4, .m_mul = 0.5}).at(8), Approx(0.5));
  CHECK_EQ(ExponentialDecay({8, 2, 0.25}).at(3), Approx(1));
  CHECK_EQ(ExponentialDecay({8, 2, 0.25, true}).at(3), Approx(2));
  CHECK_EQ(InverseTimeDecay({8, 2, 2}).at(3), Approx(2));
  CHECK_EQ(PolynomialDecay({5, 4, 1, 2}).at(2), Approx(2));
  CHECK_EQ(PolynomialDecay({5, 4, 1, 1, true}).at(6), Approx(2));
  CHECK_ERROR(CosineDecay({.initial_learning_rate = 1}), "decay_steps");
}
