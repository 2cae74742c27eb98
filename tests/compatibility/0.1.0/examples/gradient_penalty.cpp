// Trains a CNN with and without a penalty on the gradient of its loss with respect to the image, which takes a gradient
// of a gradient, and compares how well the two stand a small adversarial change.
#include <cstdio>

#include "examples/fashion.hpp"

int main(int argc, char** argv) {
  using namespace tarn;
  const IdxData data = load_fashion(argc, argv, 10'000);
  for (const double strength : {0.0, 2.0}) {
    set_random_seed(0);
    const Sequential model{Input({28, 28, 1}), Conv2D({.filters = 16, .kernel_size = 5, .activation = "relu"}),
                           MaxPooling2D({.pool_size = 3}), Flatten(), Dense({.units = 10})};
    const auto loss = [&](const Tensor& x, const Tensor& y) {
      return ops::sum(ops::softmax_cross_entropy(model(x), y));
    };
    const Optimizer optimizer = Adam({.learning_rate = 0.005});
    const Variables weights = model.trainable_weights();
    for (int64_t first = 0; first < data.x_train.shape()[0]; first += 32) {
      const std::vector<Slice> rows{{first, first + 32}};
      GradientTape tape;
      const auto [value, slope] = value_and_grad(loss)(ops::slice(data.x_train, rows), ops::slice(data.y_train, rows));
      optimizer.apply(tape.gradient(value + strength * ops::sum(ops::square(slope)), weights), weights);
    }
    const Tensor nudged = data.x_test + 0.05 * ops::sign(grad(loss)(data.x_test, data.y_test));
    const Metric accuracy = "accuracy";
    std::printf("penalty %.0f: accuracy %.3f, and %.3f with each pixel moved by 0.05\n", strength,
                accuracy(data.y_test, model.predict(data.x_test)), accuracy(data.y_test, model.predict(nudged)));
  }
}
