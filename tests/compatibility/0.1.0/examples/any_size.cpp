// Trains on images whose size changes with every batch. Pyramid pooling gives the classifier the same number of
// features whatever the size, so the model also works on sizes that it never saw.
#include <cstdio>

#include "examples/fashion.hpp"

int main(int argc, char** argv) {
  using namespace tarn;
  const IdxData data = load_fashion(argc, argv, 60'000);
  const Sequential model{Input({unknown, unknown, 1}),
                         Conv2D({.filters = 16, .kernel_size = 3, .padding = "same", .activation = "relu"}),
                         MaxPooling2D({.ceil_mode = true}),
                         Conv2D({.filters = 32, .kernel_size = 3, .padding = "same", .activation = "relu"}),
                         SpatialPyramidPooling2D({.levels = {1, 2, 4}}),
                         Dense({.units = 10, .activation = "softmax"})};
  model.compile({.optimizer = Adam({.learning_rate = 0.003}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  model.summary();

  // Adaptive average pooling resizes in both directions.
  const auto resized = [](const Tensor& images, int64_t height, int64_t width) {
    return ops::adaptive_average_pool(images, {.output_size = {height, width}});
  };
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (int64_t first = 0; first < data.x_train.shape()[0]; first += 64) {
      const std::vector<Slice> rows{{first, first + 64}};
      const std::vector<int64_t> size = random::uniform({2}, {.minval = 18, .maxval = 37}).to_vector<int64_t>();
      model.train_on_batch(resized(ops::slice(data.x_train, rows), size[0], size[1]), ops::slice(data.y_train, rows));
    }
  }
  for (const auto& [height, width] : {std::pair(16, 16), {28, 28}, {20, 36}, {40, 40}}) {
    const double accuracy = model.evaluate(resized(data.x_test, height, width), data.y_test)["accuracy"];
    std::printf("test accuracy at %dx%d: %.1f%%\n", height, width, 100 * accuracy);
  }
}
