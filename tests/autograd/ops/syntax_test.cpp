// Indexing, operators, and the edges of split, repeat, tile, cumsum, einsum and resize.

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

TEST_CASE("indexing follows NumPy") {
  const Tensor x = ops::reshape(ops::arange(6), {2, 3});
  CHECK_CLOSE(x[-1], integers({3}, {3, 4, 5}));
  CHECK_EQ((x[{1, -3}].item<int64_t>()), 3);
  CHECK_EQ(x[0][2].item<int64_t>(), 2);
  CHECK_EQ((x[{Slice{5, 9}, new_axis}].shape()), Shape{0, 1, 3});
  CHECK_CLOSE((Variable(x)[{ellipsis, 1}]), integers({2}, {1, 4}));
  CHECK_ERROR(x[2], "index 2", "axis 0", "(2, 3)");
  CHECK_ERROR((x[{0, -4}]), "index -4", "axis 1");
  CHECK_ERROR((x[{0, 0, 0}]), "too many");
  CHECK_ERROR((x[{ellipsis, ellipsis}]), "one ellipsis");
  static_assert(!std::is_assignable_v<decltype(x[0]), Tensor>);
}

TEST_CASE("compound assignment rebinds a tensor and assigns a variable") {
  const Tensor original = floats({2}, {1, 2});
  Tensor x = original;
  x += 1;
  x *= x;
  x -= original;
  x /= 2;
  CHECK_CLOSE(x, floats({2}, {1.5, 3.5}));
  CHECK_CLOSE(original, floats({2}, {1, 2}));

  const Variable v(original);
  const CapturedStep step([&](const Tensors& in) { return Tensors{v += in[0]}; });
  for (int i = 0; i < 3; ++i) step({original});
  CHECK_CLOSE(v, floats({2}, {4, 8}));
  CHECK_ERROR(v += ops::ones({2, 2}), "shape");
  CHECK_ERROR(Variable(ops::arange(2)) /= 2, "int64", "float32");
}

TEST_CASE("two variables compare as handles, and all else by elements") {
  const Variable a(floats({2}, {1, 2}));
  const Variable b(a.value());
  CHECK(a != b);
  CHECK_EQ((a.value() == b).to_vector<bool>(), std::vector{true, true});
  CHECK_EQ((1 < a).to_vector<bool>(), std::vector{false, true});
  // An op's name stays one function, which a transform can take.
  CHECK_CLOSE(vmap(ops::square)(a), floats({2}, {1, 4}));
}

TEST_CASE("cumsum is exact for integers of every length, and accurate for long rows of floats") {
  for (int64_t length = 0; length < 20; ++length) {
    const Tensor n = ops::arange(length);
    CHECK_CLOSE(ops::cumsum(n), ops::floor_divide(n * (n + 1), 2), 0);
  }
  // A running float32 sum is off by 1e-4 of the total here.
  constexpr int64_t length = 100'001;
  const Tensor exact = (ops::arange(length, DType::float64) + 1) * static_cast<double>(0.1F);
  CHECK_CLOSE(ops::cumsum(ops::full({length}, 0.1)).to(DType::float64), exact, 5e-7);
  CHECK_CLOSE(ops::cumsum(floats({3}, {1, 0, 2}) > 0), integers({3}, {1, 1, 2}));
}

TEST_CASE("einsum broadcasts, takes diagonals and keeps integers exact") {
  const Tensor m = floats({2, 2}, {1, 2, 3, 4});
  CHECK_CLOSE(ops::einsum("ii", {m}), floats({}, {5}));
  CHECK_CLOSE(ops::einsum("ba", {m}), floats({2, 2}, {1, 3, 2, 4}));
  CHECK_CLOSE(ops::einsum("ij, j -> i", {m, floats({1}, {10})}), floats({2}, {30, 70}));
  CHECK_CLOSE(ops::einsum(",ii->i", {Tensor::scalar(2), m}), floats({2}, {2, 8}));
  CHECK_CLOSE(ops::einsum("iii->i", {ops::reshape(ops::arange(8), {2, 2, 2})}), integers({2}, {0, 7}));
  CHECK_CLOSE(ops::einsum("ij,jk", {ops::ones({2, 0}), ops::ones({0, 3})}), ops::zeros({2, 3}));
  const Tensor large = integers({2}, {1'000'000'001, 1});
  CHECK_EQ(ops::einsum("i,i", {large, large}).item<int64_t>(), 1'000'000'002'000'000'002);
}

TEST_CASE("bad arguments of the composite ops are named") {
  const Tensor x = ops::ones({2, 3});
  CHECK_ERROR(ops::split(x, 2, 1), "split", "2 equal sections");
  CHECK_ERROR(ops::split(x, 0), "0 equal sections");
  CHECK_ERROR(ops::repeat(x, {1, 2}, 1), "repeat", "2 counts");
  CHECK_ERROR(ops::tile(x, -1), "tile", "negative");
  CHECK_ERROR(ops::cumsum(x, 2), "cumsum", "axis");
  CHECK_ERROR(ops::resize(x, 2), "resize", "(2, 3)");
  CHECK_ERROR(ops::einsum("ij,jk", {x, x}), "einsum 'ij,jk'", "'j' has size 2");
  CHECK_ERROR(ops::einsum("ij,jk", {x}), "2 operands, got 1");
  CHECK_ERROR(ops::einsum("ii", {x}), "unequal");
  CHECK_ERROR(ops::einsum("i", {x}), "1 subscripts");
  CHECK_ERROR(ops::einsum("ij->k", {x}), "no operand");
  CHECK_ERROR(ops::einsum("ij->ii", {x}), "more than once");
  CHECK_ERROR(ops::einsum("...j->j", {x}), "needs '...'");
  CHECK_ERROR(ops::einsum("i2", {x}), "cannot read '2'");
}
