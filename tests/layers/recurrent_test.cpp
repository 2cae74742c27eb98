// What the comparisons with Keras's files do not reach: states, a user's cell, dropout and bad input.
#include <tarn/keras.hpp>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Its state and its output are the sum of its inputs so far, times a weight that starts at 1.
class SummingCell final : public LayerImpl, public RecurrentCell {
 public:
  std::string class_name() const override { return "SummingCell"; }
  std::vector<Shape> state_shapes(const Shape& input) const override { return {input}; }
  void build(const Specs& /*inputs*/) override { gain_ = add_weight({.name = "gain", .initializer = "ones"}); }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    const Tensor total = inputs[1] + gain_ * inputs[0];
    return {total, total};
  }

 private:
  Variable gain_;
};

Tensor steps_of(const Tensor& x, int64_t first, int64_t end) { return x[{Slice{}, Slice{first, end}}]; }

}  // namespace

TEST_CASE("a stateful layer continues where the batch before ended") {
  const Sequential plain{Input({unknown, 3}), GRU(2, {.return_sequences = true}), LSTM(4)};
  const Sequential stateful{Input({unknown, 3}, {.batch_size = 2}),
                            GRU(2, {.return_sequences = true, .stateful = true}),
                            LSTM(4, {.stateful = true, .name = "memory"})};
  stateful.set_weights(plain.get_weights());
  const Tensor x = noise({2, 6, 3}, 1);
  for (int round = 0; round < 3; ++round) {
    stateful.predict(steps_of(x, 0, 2));
    stateful.predict(steps_of(x, 2, 4));
    CHECK_CLOSE(stateful.predict(steps_of(x, 4, 6)), plain.predict(x));
    reset_states(stateful);
  }
  CHECK_ERROR(stateful.predict(noise({3, 2, 3}, 1)), "layer", "stateful", "2 samples", "batch of 3");
  CHECK_ERROR((Sequential{Input({5, 3}), LSTM(4, {.stateful = true, .name = "memory"})}), "'memory'",
              "fixed batch size");
  const TemporaryFolder folder;
  CHECK_ERROR(stateful.export_onnx(folder.path("model.onnx")), "stateful");
}

TEST_CASE("initial states continue a sequence") {
  const Layer lstm = LSTM(4, {.return_state = true, .name = "memory"});
  const Tensor x = noise({2, 6, 3}, 1);
  const Tensors start = lstm.call({steps_of(x, 0, 4)});
  CHECK_CLOSE(lstm.call({steps_of(x, 4, 6), start[1], start[2]})[2], lstm.call({x})[2]);
  CHECK_ERROR(lstm.call({x, start[1]}), "'memory'", "2 states", "given 1");
  CHECK_ERROR(lstm.call({x, start[1], noise({2, 5}, 1)}), "'memory'", "state 1", "(2, 5)");
  CHECK_ERROR(lstm.call({with_mask(x, ops::ones({2, 5}))}), "'memory'", "mask", "(2, 5)");
}

TEST_CASE("a user's cell runs alone, stacked, both ways and masked") {
  const auto cell = [] { return Layer(std::make_shared<SummingCell>()); };
  register_layer("SummingCell", [cell](const Config& /*config*/) { return cell(); });
  const Tensor x = floats({1, 4, 1}, {1, 2, -1, 4});
  const RNNOptions all{.return_sequences = true};
  CHECK_CLOSE(RNN(cell(), all)(x), floats({1, 4, 1}, {1, 3, 2, 6}));
  CHECK_CLOSE(RNN(StackedRNNCells({cell(), cell()}), all)(x), floats({1, 4, 1}, {1, 4, 6, 12}));
  const Sequential model{Input({unknown, 1}), Masking(-1), Bidirectional(RNN(cell(), all))};
  const Tensor expected = floats({1, 4, 2}, {1, 7, 3, 6, 0, 0, 7, 4});
  CHECK_CLOSE(model.predict(x), expected);
  const TemporaryFolder folder;
  model.save(folder.path("model.keras"));
  CHECK_CLOSE(load_model(folder.path("model.keras")).predict(x), expected);
  CHECK(gradcheck(RNN(cell()), Shape{2, 3, 2}).passed());
  CHECK_ERROR(RNN(Dense(2)), "is no cell");
}

TEST_CASE("dropout keeps its choice for all the steps of a sample") {
  const Layer layer = SimpleRNN(16, {.activation = "linear",
                                     .kernel_initializer = "identity",
                                     .recurrent_initializer = "zeros",
                                     .dropout = 0.5,
                                     .return_sequences = true});
  const Tensor y = layer(ops::ones({64, 3, 16}), {.training = true});
  CHECK_CLOSE(ops::min(y, 1), ops::max(y, 1), 0);
  CHECK_EQ(ops::max(y).item(), 2);
  CHECK(std::abs(ops::mean(y).item() - 1) < 0.15);
}

TEST_CASE("an LSTM's forget gate starts open, and its recurrent kernel orthogonal") {
  const Layer lstm = LSTM(2);
  lstm.build({unknown, 5, 3});
  const Tensors weights = lstm.get_weights();
  CHECK_CLOSE(weights[2], floats({8}, {0, 0, 1, 1, 0, 0, 0, 0}));
  CHECK_CLOSE(ops::matmul(weights[1], weights[1], {.transpose_b = true}), floats({2, 2}, {1, 0, 0, 1}), 1e-5);
}
