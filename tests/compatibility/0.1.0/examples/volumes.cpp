// A small 3D network that tells along which axis a rod lies in a noisy volume.
#include <tarn/tarn.hpp>

#include <iostream>

int main() {
  using namespace tarn;
  constexpr int64_t count = 2000;
  constexpr int64_t side = 12;
  const Tensor axes = random::uniform({count}, {.maxval = 3}).to(DType::int64);
  // Across the rod, only one place on each axis is lit; along it, all are.
  Tensor rods = ops::ones({count, 1, 1, 1, 1});
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor place = ops::one_hot(random::uniform({count}, {.maxval = side}).to(DType::int64), side);
    const Tensor lit = ops::where(ops::expand_dims(ops::equal(axes, axis), 1), ops::ones({side}), place);
    rods = rods * ops::reshape(lit, Shape{count, 1, 1, 1, 1}.with(1 + axis, side));
  }
  const Tensor volumes = rods + 0.3 * random::normal(rods.shape());

  const Sequential model{
      Input({side, side, side, 1}),
      Conv3D({.filters = 8, .kernel_size = 3, .padding = "same", .activation = "relu"}),
      MaxPooling3D({.pool_size = 2}),
      Conv3D({.filters = 16, .kernel_size = 3, .padding = "same", .activation = "relu"}),
      GlobalMaxPooling3D(),
      Dense({.units = 3, .activation = "softmax"}),
  };
  model.compile({.optimizer = Adam({.learning_rate = 0.005}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  const History history = model.fit(volumes, axes, {.epochs = 5, .verbose = true, .validation_split = 0.2});
  std::cout << "validation accuracy " << history["val_accuracy"].back() << '\n';
}
