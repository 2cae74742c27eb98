#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

ops::Scanned add_up(const Tensors& total, const Tensors& slices) {
  const Tensor next = total[0] + slices[0];
  return {{next}, {next}};
}

/// Counts the elements that ops give.
struct ElementCounter final : Interpreter {
  int64_t elements = 0;

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    Tensors outputs = tarn::apply(op, inputs);
    for (const Tensor& output : outputs) elements += output.size();
    return outputs;
  }
};

/// The probability of `label`, from every path through (steps, classes) of probabilities. Class 0 is the blank.
double probability_by_enumeration(const std::vector<int64_t>& label, const Tensor& probabilities) {
  const int64_t steps = probabilities.shape()[0];
  const int64_t classes = probabilities.shape()[1];
  const std::vector<double> table = probabilities.to_vector<double>();
  double total = 0;
  for (int64_t path = 0; path < std::llround(std::pow(classes, steps)); ++path) {
    std::vector<int64_t> spelled;
    double probability = 1;
    int64_t earlier = 0;
    for (int64_t step = 0, digits = path; step < steps; ++step, digits /= classes) {
      const int64_t symbol = digits % classes;
      probability *= table[step * classes + symbol];
      if (symbol != 0 && symbol != earlier) spelled.push_back(symbol);
      earlier = symbol;
    }
    if (spelled == label) total += probability;
  }
  return total;
}

}  // namespace

TEST_CASE("a scan carries its state either way, along any axis") {
  const Tensor x = floats({2, 3}, {1, 2, 3, 10, 20, 30});
  const ops::Scanned down = ops::scan(add_up, {ops::zeros({3})}, {x});
  CHECK_CLOSE(down.outputs[0], floats({2, 3}, {1, 2, 3, 11, 22, 33}));
  const ops::Scanned back = ops::scan(add_up, {ops::ones({2})}, {x}, {.axis = -1, .reverse = true});
  CHECK_CLOSE(back.outputs[0], floats({2, 3}, {7, 6, 4, 61, 51, 31}));
  CHECK_CLOSE(back.carry[0], floats({2}, {7, 61}));
}

TEST_CASE("a scan's length may be free") {
  const ShapeInference inference;
  const ops::Scanned all = ops::scan(add_up, {TensorData::placeholder({{unknown, 3}})},
                                     {TensorData::placeholder({{unknown, unknown, 3}})}, {.axis = 1});
  CHECK(all.outputs[0].shape() == Shape{unknown, unknown, 3});
}

TEST_CASE("the work of a scan's gradient is linear in the length") {
  const auto work = [](int64_t length) {
    const Tensor x = ops::ones({length, 8});
    const ElementCounter counter;
    grad([](const Tensor& xs) { return ops::sum(ops::scan(add_up, {ops::zeros({8})}, {xs}).outputs[0]); })(x);
    return counter.elements;
  };
  CHECK_LE(work(200), 11 * work(20));
}

TEST_CASE("a scan refuses what does not fit") {
  CHECK_ERROR(ops::scan(add_up, {ops::zeros({})}, {ops::ones({2, 3})}), "carried tensor 0", "(3,)");
  CHECK_ERROR(ops::scan(add_up, {ops::zeros({})}, {ops::ones({2}), ops::ones({3})}), "lengths 2 and 3");
  CHECK_ERROR(ops::scan(add_up, {ops::zeros({})}, {ops::ones({0})}), "no steps");
}

TEST_CASE("the CTC loss sums every path that spells the label") {
  const Tensor logits = noise({4, 5, 3}, 1);
  const std::vector<std::vector<int64_t>> labels{{1, 2, 1}, {2, 2, 2}, {1}, {}};
  const Tensor padded = integers({4, 3}, {1, 2, 1, 2, 2, 2, 1, 0, 0, 0, 0, 0});
  std::vector<float> expected;
  for (int64_t i = 0; i < 4; ++i) {
    expected.push_back(static_cast<float>(-std::log(probability_by_enumeration(labels[i], ops::softmax(logits[i])))));
  }
  CHECK_CLOSE(ops::ctc_loss(padded, logits), floats({4}, expected), 1e-5);
}

TEST_CASE("CTC skips masked steps") {
  const Tensor logits = noise({1, 5, 3}, 2);
  const Tensor mask = integers({1, 5}, {1, 0, 1, 1, 0});
  const Tensor shown = ops::take(logits, integers({3}, {0, 2, 3}), 1);
  const Tensor label = integers({1, 2}, {2, 1});
  CHECK_CLOSE(ops::ctc_loss(label, logits, {.mask = mask}), ops::ctc_loss(label, shown));
}

TEST_CASE("CTC refuses a label that its input cannot spell") {
  CHECK_ERROR(ops::ctc_loss(integers({1, 3}, {1, 1, 2}), noise({1, 3, 3}, 1)), "ctc_loss", "longer than its input");
  CHECK_ERROR(ops::ctc_loss(integers({1, 3}, {1, 0, 2}), noise({1, 5, 3}, 1)), "behind a blank");
  CHECK_ERROR(ops::ctc_loss(integers({1, 1}, {3}), noise({1, 5, 3}, 1)), "ctc_loss", "3");
}

TEST_CASE("greedy decoding merges repeats, and then drops blanks") {
  const Tensor best = integers({2, 6}, {1, 1, 0, 1, 2, 2, 0, 0, 2, 1, 2, 0});
  CHECK_CLOSE(ops::ctc_greedy_decode(ops::one_hot(best, 3)),
              integers({2, 6}, {1, 1, 2, -1, -1, -1, 2, 1, 2, -1, -1, -1}));
  const Tensor mask = integers({2, 6}, {1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0});
  CHECK_CLOSE(ops::ctc_greedy_decode(ops::one_hot(best, 3), {.mask = mask}),
              integers({2, 6}, {1, 2, -1, -1, -1, -1, 2, 1, -1, -1, -1, -1}));
}
