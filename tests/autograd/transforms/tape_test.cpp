#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("a tape adds up every use, and gives zeros for an unused source") {
  const Tensor x = floats({2}, {2, 3});
  const Tensor unused = floats({1}, {1});
  GradientTape tape;
  tape.watch(x);
  tape.watch(unused);
  const Tensor square = x * x;
  const Tensor y = square * x + x;
  const Tensors gradients = tape.gradient(y, Tensors{x, unused, square});
  CHECK_CLOSE(gradients[0], floats({2}, {13, 28}));
  CHECK_CLOSE(gradients[1], floats({1}, {0}));
  CHECK_CLOSE(gradients[2], x);
  CHECK_CLOSE(tape.gradient(y, x, floats({2}, {1, -1})), floats({2}, {13, -28}));
  CHECK_ERROR(tape.gradient(y, floats({1}, {1})), "not watched");
  CHECK_ERROR(tape.gradient(y, x, unused), "upstream", "(1,)", "(2,)");
}

TEST_CASE("trainable variables are watched, across assignments") {
  const Variable weight(floats({}, {3}));
  const Variable frozen(floats({}, {5}), {.name = "frozen", .trainable = false});
  GradientTape tape;
  const Tensor before = weight * weight * frozen;
  weight.assign(floats({}, {1}));
  CHECK_CLOSE(tape.gradient(before + 2 * weight, weight), floats({}, {32}));
  CHECK_ERROR(tape.gradient(before, frozen), "'frozen'", "not watched");
}

TEST_CASE("nested tapes give second derivatives") {
  const Tensor x = floats({}, {2});
  GradientTape outer;
  outer.watch(x);
  GradientTape inner;
  inner.watch(x);
  CHECK_CLOSE(outer.gradient(inner.gradient(x * x * x, x), x), floats({}, {12}));
}

TEST_CASE("grad keeps its argument apart from the same tensor captured") {
  const auto outer = [](const Tensor& x) { return x * grad([&](const Tensor& y) { return x * y; })(x); };
  CHECK_CLOSE(grad(outer)(floats({}, {3})), floats({}, {6}));
  const auto product = [](const Tensor& a, const Tensor& b) { return a * b * b; };
  CHECK_CLOSE(grad<1>(product)(floats({}, {2}), floats({}, {5})), floats({}, {20}));
  CHECK_ERROR(grad(ops::square)(floats({2}, {1, 2})), "grad", "(2,)", "one number");
}

TEST_CASE("NoGradient and stop_gradient cut the path") {
  const Tensor x = floats({}, {3});
  GradientTape tape({.persistent = false});
  tape.watch(x);
  Tensor hidden;
  {
    const NoGradient pause;
    hidden = x * x;
  }
  const Tensor y = x * hidden + x * stop_gradient(x);
  CHECK_CLOSE(tape.gradient(y, x), floats({}, {12}));
  CHECK_ERROR(tape.gradient(y, x), "not persistent");
}

TEST_CASE("tapes may end in any order") {
  const Tensor x = floats({}, {3});
  auto first = std::make_unique<GradientTape>();
  GradientTape second;
  second.watch(x);
  first.reset();
  CHECK_CLOSE(second.gradient(x * x, x), floats({}, {6}));
}

TEST_CASE("a tape of 100,000 ops needs no deep stack, and frees what it held") {
  const auto slope = [] {
    return grad([](const Tensor& x) {
      Tensor y = x;
      for (int i = 0; i < 100'000; ++i) y = y + x;
      return y;
    })(Tensor::scalar(1));
  };
  CHECK_EQ(slope().item(), 100'001);
  const int64_t before = heap_bytes();
  slope();
  CHECK_LT(heap_bytes() - before, 100'000);
}
