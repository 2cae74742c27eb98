// A 1D classifier on a Dataset of one's own: noisy sine, square and sawtooth waves, made as they are needed.
#include <tarn/tarn.hpp>

#include <cmath>
#include <iostream>
#include <numbers>
#include <random>

namespace {

constexpr int64_t length = 128;

class Waves final : public tarn::DatasetImpl {
 public:
  int64_t size() const override { return 6000; }
  tarn::DataFacts facts() const override { return {.class_names = {"sine", "square", "sawtooth"}}; }

  tarn::Examples get(std::span<const int64_t> rows) const override {
    std::vector<float> values;
    std::vector<int64_t> kinds;
    for (const int64_t row : rows) {
      std::mt19937 random(row);  // The same row must give the same sample, or a run could not be repeated.
      std::uniform_real_distribution<double> unit;
      const double cycles = 3 + 5 * unit(random);
      const double start = unit(random);
      for (int64_t i = 0; i < length; ++i) {
        const double phase = std::fmod(start + cycles * static_cast<double>(i) / length, 1);
        const double shapes[] = {std::sin(2 * std::numbers::pi * phase), phase < 0.5 ? 1.0 : -1.0, 2 * phase - 1};
        values.push_back(static_cast<float>(shapes[row % 3] + unit(random) - 0.5));
      }
      kinds.push_back(row % 3);
    }
    return {{tarn::Tensor({std::ssize(rows), length, 1}, values)}, {tarn::Tensor({std::ssize(rows)}, kinds)}};
  }
};

}  // namespace

int main() {
  using namespace tarn;
  const auto [training, test] = Dataset(std::make_shared<Waves>()).split(0.2);
  const Sequential model{
      Input({length, 1}),
      Conv1D({.filters = 16, .kernel_size = 7, .activation = "relu"}),
      MaxPooling1D({.pool_size = 2}),
      Conv1D({.filters = 16, .kernel_size = 5, .activation = "relu"}),
      GlobalAveragePooling1D(),
      Dense({.units = 3, .activation = "softmax"}),
  };
  model.compile({.optimizer = "adam", .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(training, {.epochs = 5, .verbose = true});
  std::cout << "test accuracy " << model.evaluate(test)["accuracy"] << '\n';
}
