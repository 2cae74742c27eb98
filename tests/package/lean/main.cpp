// Trains, saves, loads and predicts with tarn::framework alone.
#include <tarn/deploy.hpp>
#include <tarn/tarn.hpp>

#include <cmath>
#include <iostream>

using namespace tarn;

namespace {

bool names_the_missing_library(const Model& model) {
  try {
    model.save("lean.keras");
  } catch (const Error& error) {
    return std::string(error.what()).find("tarn::io") != std::string::npos;
  }
  return false;
}

}  // namespace

int main() {
  const Tensor x = random::normal({32, 8, 8, 1}, {.seed = 1});
  const Tensor y = ops::mean(x, {1, 2});
  const Sequential model{Input({8, 8, 1}), Conv2D({.filters = 8, .kernel_size = 3, .activation = "relu"}),
                         AveragePooling2D({.pool_size = 2}), Flatten(), Dense({.units = 1})};
  model.compile({.optimizer = "adam", .loss = "mse"});
  const History history = model.fit(x, y, {.epochs = 100});
  model.save("lean.safetensors");

  Predictor predictor(load_model("lean.safetensors"), {.threads = 2});
  const Tensor first = ops::slice(x, {{0, 1}});
  std::vector<float> output(1);
  predictor.predict(first.to_vector(), output);
  const bool has_learnt = history["loss"].back() < history["loss"].front() / 2;
  const bool agrees = std::abs(output[0] - model.predict(first).item()) < 1e-5;
  const bool is_named = names_the_missing_library(model);
  std::cout << "learnt: " << has_learnt << ", agrees: " << agrees << ", names tarn::io: " << is_named << '\n';
  return has_learnt && agrees && is_named ? 0 : 1;
}
