// Trains one network with each kind of pooling, from the same initial weights, and prints a table.
#include <chrono>
#include <cstdio>

#include "examples/fashion.hpp"

int main(int argc, char** argv) {
  using namespace tarn;
  const IdxData data = load_fashion(argc, argv, 20'000);
  // Each halves an image: the argument is the side that should result.
  const std::vector<std::pair<const char*, std::function<Layer(int64_t)>>> kinds{
      {"max", [](int64_t) { return MaxPooling2D({.pool_size = 3, .strides = 2, .padding = 1}); }},
      {"average", [](int64_t) { return AveragePooling2D({.pool_size = 3, .strides = 2, .padding = 1}); }},
      {"average, count_include_pad",
       [](int64_t) {
         return AveragePooling2D({.pool_size = 3, .strides = 2, .padding = 1, .count_include_pad = true});
       }},
      {"LP, norm 2", [](int64_t) { return LPPooling2D({.pool_size = 3, .strides = 2, .padding = 1}); }},
      {"adaptive max", [](int64_t side) { return AdaptiveMaxPooling2D({.output_size = side}); }},
      {"adaptive average", [](int64_t side) { return AdaptiveAveragePooling2D({.output_size = side}); }}};

  std::printf("%-28s %10s %14s %8s\n", "pooling", "test loss", "test accuracy", "seconds");
  for (const auto& [name, pooling] : kinds) {
    set_random_seed(0);
    const Sequential model{Input({28, 28, 1}),
                           Conv2D({.filters = 16, .kernel_size = 3, .padding = "same", .activation = "relu"}),
                           pooling(14),
                           Conv2D({.filters = 32, .kernel_size = 3, .padding = "same", .activation = "relu"}),
                           pooling(7),
                           Flatten(),
                           Dense({.units = 10, .activation = "softmax"})};
    model.compile({.optimizer = Adam({.learning_rate = 0.003}),
                   .loss = "sparse_categorical_crossentropy",
                   .metrics = {"accuracy"}});
    const auto start = std::chrono::steady_clock::now();
    model.fit(data.x_train, data.y_train, {.epochs = 2, .batch_size = 64});
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const Logs result = model.evaluate(data.x_test, data.y_test);
    std::printf("%-28s %10.4f %13.1f%% %8.1f\n", name, result["loss"], 100 * result["accuracy"], time.count());
  }
}
