// A Conv1D and an LSTM on signals of different lengths. Each has three tones, and its class is whether their pitch
// rises, falls, or does both. The signals are padded with zeros, and a mask hides the padding.
#include <tarn/keras.hpp>

#include <cmath>
#include <iostream>
#include <random>

namespace {

constexpr int64_t longest = 160;
constexpr int64_t class_count = 3;

/// Convolutions drop masks, as in Keras, since their steps are no longer the input's. A causal one with a stride has
/// one output for every so many inputs, so this wrapper can pass on that part of the mask.
class MaskedConv final : public tarn::LayerImpl {
 public:
  std::string class_name() const override { return "MaskedConv"; }
  tarn::MaskUse mask_use() const override { return tarn::MaskUse::own; }

  tarn::Tensors call(const tarn::Tensors& inputs, const tarn::CallOptions& options) const override {
    const tarn::Tensor y = conv_(tarn::with_mask(inputs[0], {}), options);
    const tarn::Tensor mask = tarn::mask_of(inputs[0]);
    return {mask.defined() ? tarn::with_mask(y, tarn::ops::slice_axis(mask, 1, {.step = stride})) : y};
  }

 private:
  static constexpr int64_t stride = 4;
  tarn::Layer conv_ =
      add_layer("conv", tarn::Conv1D(16, 9, {.strides = stride, .padding = "causal", .activation = "relu"}));
};

/// (count, longest, 1) and (count).
std::pair<tarn::Tensor, tarn::Tensor> make_signals(int64_t count, unsigned seed) {
  // In radians for each sample.
  constexpr double pitches[class_count][3] = {{0.5, 1.0, 1.8}, {1.8, 1.0, 0.5}, {0.5, 1.8, 1.0}};
  std::mt19937 random(seed);
  std::normal_distribution<double> hiss(0, 0.4);
  std::vector<float> values(count * longest);
  std::vector<int64_t> classes;
  for (int64_t row = 0; row < count; ++row) {
    classes.push_back(row % class_count);
    const int64_t length = std::uniform_int_distribution<int64_t>(longest / 4, longest)(random);
    for (int64_t i = 0; i < length; ++i) {
      const double pitch = pitches[classes.back()][3 * i / length];
      values[row * longest + i] = static_cast<float>(std::sin(pitch * static_cast<double>(i)) + hiss(random));
    }
  }
  return {tarn::Tensor({count, longest, 1}, values), tarn::Tensor({count}, classes)};
}

}  // namespace

int main() {
  using namespace tarn;
  const Sequential model{
      Input({unknown, 1}), Masking(0), Layer(std::make_shared<MaskedConv>()), LSTM(32), Dense(class_count, "softmax"),
  };
  model.compile({.optimizer = Adam({.learning_rate = 0.005}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy", F1Score({.average = "macro"})}});
  const auto [x, y] = make_signals(3000, 1);
  model.fit(x, y, {.epochs = 4, .verbose = true});

  const auto [x_test, y_test] = make_signals(600, 2);
  const double accuracy = model.evaluate(x_test, y_test)["accuracy"];
  const Tensor longer = ops::pad(x_test, {{0, 0}, {0, 100}, {0, 0}});
  const double change = ops::max(ops::abs(model.predict(longer) - model.predict(x_test))).item();
  std::cout << "test accuracy " << accuracy << "\nmore padding changes a prediction by at most " << change << '\n';
  return accuracy > 0.9 && change < 1e-5 ? 0 : 1;
}
