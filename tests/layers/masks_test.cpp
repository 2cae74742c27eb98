// Padding must change nothing, so each expected value is that of the same data without it.
#include <tarn/keras.hpp>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

Tensor with_padding(const Tensor& x, double value) { return ops::pad(x, {{0, 0}, {1, 2}, {0, 0}}, value); }

class Doubling final : public LayerImpl {
 public:
  explicit Doubling(MaskUse use) : LayerImpl("doubling"), use_(use) {}
  std::string class_name() const override { return "Doubling"; }
  MaskUse mask_use() const override { return use_; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override { return {2 * inputs[0]}; }

 private:
  MaskUse use_;
};

}  // namespace

TEST_CASE("padding changes no prediction") {
  const Input x({unknown, 3});
  const Symbol masked = Dense(4)(Masking(-9)(x));
  const Symbol read = Bidirectional(GRU(2, {.return_sequences = true}))(masked);
  const Symbol attended = MultiHeadAttention({.num_heads = 2, .key_dim = 3})({read, read});
  const Symbol mixed = Attention()({LayerNormalization()(Add()({attended, masked})), read});
  const Model model(x, Concatenate()({GlobalAveragePooling1D()(mixed), LSTM(2)(mixed)}));
  const Tensor data = noise({2, 4, 3}, 1);
  CHECK_CLOSE(model.predict(with_padding(data, -9)), model.predict(data), 1e-5);
}

TEST_CASE("padding changes no loss, metric, moving statistic or update") {
  const auto trained = [](const Tensor& x, const Tensor& y) {
    set_random_seed(1);
    const Sequential model{
        Input({unknown, 3}),      Masking(-9), Dense(4), BatchNormalization(), LSTM(3, {.return_sequences = true}),
        TimeDistributed(Dense(2))};
    model.compile({.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse", .metrics = {"mae", "cosine_similarity"}});
    const History history = model.fit(x, y, {.epochs = 3, .shuffle = false});
    Tensors results = model.get_weights();
    for (const char* name : {"loss", "mae", "cosine_similarity"}) results.emplace_back(Shape{3}, history[name]);
    for (Tensor& result : results) result = ops::reshape(result.to(DType::float32), {-1});
    return ops::concatenate(results);
  };
  const Tensor x = noise({2, 4, 3}, 1);
  const Tensor y = noise({2, 4, 2}, 2);
  CHECK_CLOSE(trained(with_padding(x, -9), with_padding(y, 100)), trained(x, y), 1e-5);
}

TEST_CASE("mask_zero hides index 0") {
  const Sequential model{Input({unknown}, {.dtype = DType::int64}), Embedding(5, 3, {.mask_zero = true}), SimpleRNN(2)};
  CHECK_CLOSE(model.predict(integers({1, 5}, {0, 3, 0, 1, 0})), model.predict(integers({1, 2}, {3, 1})));
}

TEST_CASE("a model warns of each layer that drops a mask") {
  const auto warnings_with = [](const Layer& layer) {
    const Sequential model{Input({6, 3}), Masking(), layer, LSTM(2)};
    model.compile({.optimizer = "sgd", .loss = "mse"});
    return model.warnings();
  };
  CHECK_CONTAINS(warnings_with(Conv1D(2, 3, {.name = "stem"})).at(0), "'stem'", "drops the mask");
  CHECK_CONTAINS(warnings_with(Layer(std::make_shared<Doubling>(MaskUse::dropped))).at(0), "'doubling'");
  CHECK(warnings_with(Layer(std::make_shared<Doubling>(MaskUse::passed))).empty());
  CHECK(warnings_with(Dropout(0.5)).empty());
}

TEST_CASE("a mask stays with its own tensor") {
  const Tensor x = noise({2, 4, 3}, 1);
  const Tensor masked = with_mask(x, ops::ones({2, 4}));
  CHECK_FALSE(mask_of(x).defined());
  CHECK_FALSE(mask_of(masked + 1).defined());
  CHECK(mask_of(Dense(2)(masked)).shape() == Shape{2, 4});
  CHECK_ERROR(GlobalAveragePooling1D({.name = "mean"})(with_mask(x, ops::ones({2, 3}))), "'mean'", "mask", "(2, 3)");
}
