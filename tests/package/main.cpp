// Touches each library that the package must bring along: xtensor, the kernels, BLAS, HDF5, libzip and libpng.
#include <tarn/tarn.hpp>
#include <tarn/xtensor.hpp>

#include <iostream>

#ifdef _OPENMP
#error "tarn's compiler flags have reached its user"
#endif

int main() {
  using namespace tarn;
  const Tensor x = ops::expand_dims(from_xtensor(xt::xarray<float>{1, 2, 3, 4}), 1);
  const Sequential model{Input({1}), Dense({.units = 1})};
  model.compile({.optimizer = SGD({.learning_rate = 0.05, .momentum = 0.9}), .loss = "mse"});
  model.fit(x, 10 * x + 2, {.epochs = 300});
  model.save("line.keras");
  const Model loaded = load_model("line.keras");
  loaded.to("reference");
  save_png("line.png", ops::round(loaded.predict(x)));

  const std::vector<int> pixels = load_image("line.png", {.channels = 1}).to_vector<int>();
  for (const int pixel : pixels) std::cout << pixel << '\n';
  return pixels == std::vector{12, 22, 32, 42} ? 0 : 1;
}
