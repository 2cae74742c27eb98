// A CNN whose feature map is read as 49 tokens, which attend to each other before they are classified.
#include <iostream>

#include "examples/fashion.hpp"

int main(int argc, char** argv) {
  using namespace tarn;
  const IdxData data = load_fashion(argc, argv, 20'000);
  const Input image({28, 28, 1});
  Symbol x = image;
  for (const int filters : {16, 32}) {
    x = MaxPooling2D()(Conv2D({.filters = filters, .kernel_size = 3, .padding = "same", .activation = "relu"})(x));
  }
  const Symbol tokens = Reshape({.target_shape = {49, 32}})(x);
  const Symbol mixed =
      LayerNormalization()(tokens + MultiHeadAttention({.num_heads = 2, .key_dim = 16})({tokens, tokens}));
  const Model model(image, Dense({.units = 10, .activation = "softmax"})(Flatten()(mixed)));

  model.compile({.optimizer = "adam", .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(data.x_train, data.y_train, {.epochs = 2, .batch_size = 64, .verbose = true});
  std::cout << "test accuracy " << model.evaluate(data.x_test, data.y_test)["accuracy"] << '\n';
}
