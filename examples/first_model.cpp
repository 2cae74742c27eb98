// Trains a small CNN on a folder of IDX files, such as Fashion-MNIST's.
#include <tarn/tarn.hpp>

#include <iostream>

int main(int argc, char** argv) {
  using namespace tarn;
  const IdxData data = load_idx_folder(argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist");
  Sequential model{
      Input({28, 28, 1}),
      Rescaling({.scale = 1.0 / 255}),
      Conv2D({.filters = 32, .kernel_size = 3, .activation = "relu"}),
      MaxPooling2D({.pool_size = 2}),
      AdaptiveAveragePooling2D({.output_size = 7}),
      Flatten(),
      Dense({.units = 10, .activation = "softmax"}),
  };
  model.compile({.optimizer = "adam", .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(data.x_train, data.y_train, {.epochs = 2, .verbose = true});
  std::cout << model.evaluate(data.x_test, data.y_test)["accuracy"] << '\n';
}
