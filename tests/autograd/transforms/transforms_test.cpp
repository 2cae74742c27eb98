#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

const Tensor point = floats({3}, {1, 2, -3});

Tensor cubes(const Tensor& x) { return x * x * x; }
Tensor sum_of_cubes(const Tensor& x) { return ops::sum(cubes(x)); }
Tensor diagonal(const Tensor& values) { return ops::one_hot(ops::arange(values.size()), values.size()) * values; }

/// Has no batching rule.
class Doubling final : public Op {
 public:
  explicit Doubling(int* runs) : runs_(runs) {}
  std::string_view name() const override { return "doubling"; }
  Specs infer(const Specs& in) const override { return in; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    ++*runs_;
    backend.binary(Binary::add, in[0], in[0], out[0]);
  }

 private:
  int* runs_;
};

}  // namespace

TEST_CASE("vjp, jvp, jacobian and hessian give the derivatives of a cube") {
  const Tensor slopes = floats({3}, {3, 12, 27});
  const auto [value, pullback] = vjp(cubes, point);
  CHECK_CLOSE(value, floats({3}, {1, 8, -27}));
  CHECK_CLOSE(pullback(ops::ones({3})), slopes);
  CHECK_CLOSE(pullback(point), slopes * point);
  CHECK_CLOSE(jvp(sum_of_cubes, point, floats({3}, {1, 0, 2})).second, Tensor::scalar(57));
  CHECK_CLOSE(jacobian(cubes)(point), diagonal(slopes));
  CHECK_CLOSE(hessian(sum_of_cubes)(point), diagonal(6 * point));
  CHECK_CLOSE(jacobian<1>([](const Tensor& a, const Tensor& x) { return ops::matmul(a, x); })(noise({2, 3}, 1), point),
              noise({2, 3}, 1));
  CHECK_ERROR(jvp(cubes, point, ops::ones({2})), "jvp: tangent 0", "(2,)", "(3,)");
}

TEST_CASE("transforms compose in any order") {
  const Tensor rows = noise({4, 3}, 1);
  CHECK_CLOSE(vmap(grad(sum_of_cubes))(rows), 3 * rows * rows);
  CHECK_CLOSE(grad([](const Tensor& x) { return ops::sum(vmap(sum_of_cubes)(x)); })(rows), 3 * rows * rows);
  CHECK_CLOSE(vmap(vmap(grad(grad(grad(cubes)))))(rows), ops::full({4, 3}, 6));
  CHECK_CLOSE(ops::sum(vmap(hessian(sum_of_cubes))(rows), -1), 6 * rows);
  CHECK_CLOSE(jvp(grad(sum_of_cubes), point, point).second, 6 * point * point);
  CHECK_CLOSE(grad([](const Tensor& x) { return jvp(sum_of_cubes, x, ops::ones({3})).second; })(point), 6 * point);
  CHECK_CLOSE(grad([](const Tensor& x) { return ops::sum(x * stop_gradient(x)); })(point), point);
}

TEST_CASE("a custom gradient holds under vmap, and has a derivative of its own") {
  const auto rounded = custom_gradient(ops::round, [](const Tensors& x, const Tensor& /*y*/, const Tensor& upstream) {
    return Tensors{upstream * x[0] * x[0]};
  });
  const auto total = [&](const Tensor& x) { return ops::sum(rounded(x)); };
  const Tensor rows = noise({4, 3}, 1);
  CHECK_CLOSE(rounded(rows), ops::round(rows));
  CHECK_CLOSE(vmap(grad(total))(rows), rows * rows);
  CHECK_CLOSE(grad([&](const Tensor& x) { return ops::sum(vmap(total)(x)); })(rows), rows * rows);
  CHECK_CLOSE(hessian(total)(point), diagonal(2 * point));
}

TEST_CASE("an op without a batching rule runs once per slice") {
  int runs = 0;
  const auto twice = [&](const Tensor& x) { return apply_op<Doubling>({x}, &runs); };
  CHECK_CLOSE(vmap(twice, {.in_axes = 1, .out_axes = 1})(noise({2, 5}, 1)), 2 * noise({2, 5}, 1));
  CHECK_EQ(runs, 5);
}

TEST_CASE("misuse of vmap says what to change") {
  const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK_ERROR(vmap(add)(noise({2, 3}, 1), noise({4, 3}, 1)), "4 slices", "has 2", "unmapped");
  CHECK_ERROR(vmap(add, {.in_axes = {0, 2}})(point, point), "axis 2", "from -1 to 0");
  const Variable variable(Tensor::scalar(0), {"total"});
  CHECK_ERROR(vmap([&](const Tensor& x) { return variable.assign(x), x; })(point), "'total'", "return the value");
  Tensor escaped;
  vmap([&](const Tensor& x) { return escaped = x; })(point);
  CHECK_ERROR(escaped + 1, "after its vmap has ended");
}

TEST_CASE("pooling and convolution pass the second-order check, and a gradient with no derivative fails it") {
  const auto network = [](const Tensors& x) {
    const Tensor y = ops::conv(x[0], x[1], {.padding = "same"});
    return Tensors{ops::max_pool(y), ops::adaptive_average_pool(y, {.output_size = 3}),
                   ops::lp_pool(y, {.norm_type = 3})};
  };
  const GradcheckReport report =
      gradcheck(network, {noise({2, 5, 7, 3}, 1), noise({3, 2, 3, 5}, 2)}, {.samples = 8, .order = 2});
  CHECK_MESSAGE(report.passed(), report);

  const auto frozen = custom_gradient(cubes, [](const Tensors& x, const Tensor& /*y*/, const Tensor& upstream) {
    return Tensors{upstream * stop_gradient(3 * x[0] * x[0])};
  });
  CHECK(gradcheck(frozen, point).passed());
  CHECK_FALSE(gradcheck(frozen, point, {.order = 2}).passed());
}

TEST_CASE("one_hot takes any axis, and gives zeros for an index outside the classes") {
  CHECK_CLOSE(ops::one_hot(integers({3}, {1, -1, 0}), 2, {.axis = 0}), floats({2, 3}, {0, 0, 1, 1, 0, 0}));
  CHECK_ERROR(ops::one_hot(point, 2), "one_hot", "integer");
}

TEST_CASE("attention averages the values that a query sees, and gives zeros if it sees none") {
  for (const Device device : {"cpu", "reference"}) {
    const Tensor zeros = ops::zeros({1, 3, 1, 1}, DType::float32, device);
    const Tensor value = floats({1, 3, 1, 1}, {3, 6, 12}).to(device);
    const Tensor bias = floats({1, 3}, {0, std::log(2.0F), 0}).to(device);
    const Tensor mask = integers({3, 1}, {0, 1, 1}).to(device);
    const auto attend = [&](const Tensor& v) {
      return ops::dot_product_attention(zeros, zeros, v, {.bias = bias, .mask = mask, .is_causal = true});
    };
    CHECK_CLOSE(attend(value), floats({1, 3, 1, 1}, {0, 5, 6.75F}));
    CHECK_CLOSE(vjp(attend, value).second(zeros + 12), floats({1, 3, 1, 1}, {7, 14, 3}));
  }
  CHECK_ERROR(ops::dot_product_attention(noise({1, 2, 3, 4}, 1), noise({1, 2, 2, 4}, 1), noise({1, 2, 2, 4}, 1)),
              "3 query heads", "2 key heads");
}
