// Finds the training images whose own gradients are largest, and draws them in hardest.png. Many are mislabelled or
// odd.
#include <algorithm>
#include <iostream>
#include <numeric>

#include "examples/fashion.hpp"

int main(int argc, char** argv) {
  using namespace tarn;
  const IdxData data = load_fashion(argc, argv, 60'000);
  const Sequential model{
      Input({28, 28, 1}),
      Conv2D({.filters = 16, .kernel_size = 3, .activation = "relu"}),
      MaxPooling2D(),
      Conv2D({.filters = 32, .kernel_size = 3, .activation = "relu"}),
      MaxPooling2D(),
      Flatten(),
      Dense({.units = 10, .activation = "softmax"}),
  };
  model.compile({.optimizer = Adam({.learning_rate = 0.003}), .loss = "sparse_categorical_crossentropy"});
  model.fit(data.x_train, data.y_train, {.epochs = 2, .batch_size = 64, .verbose = true});

  Tensors parts;
  for (int64_t first = 0; first < data.x_train.shape()[0]; first += 100) {
    const std::vector<Slice> rows{{first, first + 100}};
    Tensor squares = Tensor::scalar(0);
    for (const Tensor& gradient :
         per_sample_gradients(model, ops::slice(data.x_train, rows), ops::slice(data.y_train, rows))) {
      squares = squares + ops::sum(ops::square(ops::reshape(gradient, {gradient.shape()[0], -1})), 1);
    }
    parts.push_back(ops::sqrt(squares));
  }
  const std::vector<float> norms = ops::concatenate(parts).to_vector();
  std::vector<int64_t> order(norms.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return norms[a] > norms[b]; });
  std::cout << "largest gradient norm " << norms[order[0]] << ", median " << norms[order[order.size() / 2]] << '\n';

  order.resize(std::min<size_t>(order.size(), 64));
  save_png("hardest.png", 255 * ops::take(data.x_train, Tensor({std::ssize(order)}, order)));
}
