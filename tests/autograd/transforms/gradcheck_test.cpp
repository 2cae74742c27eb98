#include <sstream>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// A user's op, x * x, whose gradient is multiplied by `fault(x)`.
class Square final : public Op {
 public:
  explicit Square(std::function<Tensor(const Tensor&)> fault) : fault_(std::move(fault)) {}

  std::string_view name() const override { return "my_square"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.binary(Binary::multiply, in[0], in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override {
    return {2 * call.inputs[0] * call.upstream[0] * fault_(call.inputs[0])};
  }

 private:
  std::function<Tensor(const Tensor&)> fault_;
};

GradcheckReport check_square(const Shape& shape, const std::function<Tensor(const Tensor&)>& fault) {
  return gradcheck([&](const Tensor& x) { return apply_op<Square>({x}, fault); }, noise(shape, 1));
}

}  // namespace

TEST_CASE("a gradient that is 1% wrong fails, with both values") {
  CHECK(check_square({3, 5}, ops::ones_like).passed());
  const GradcheckReport report = check_square({3, 5}, [](const Tensor& x) { return 1.01 * ops::ones_like(x); });
  CHECK_FALSE(report.passed());
  const WorstElement& worst = report.tensors.at(0).differences;
  CHECK_EQ(worst.value / worst.expected, doctest::Approx(1.01).epsilon(1e-6));
  std::ostringstream text;
  text << report;
  CHECK_NE(text.str().find("gradcheck FAILED"), std::string::npos);
}

TEST_CASE("one wrong element of a large tensor is found through the random directions") {
  const Shape shape{200, 150};
  const GradcheckReport report = check_square(shape, [&](const Tensor& x) {
    return ops::not_equal(ops::reshape(ops::arange(shape.size()), shape), 123 * 150 + 45).to(x.dtype());
  });
  CHECK_FALSE(report.passed());
  CHECK_LT(report.tensors.at(0).probes, 600);
  CHECK(report.tensors.at(0).differences.index == std::vector<int64_t>{123, 45});
}

TEST_CASE("a fault that only float32 has fails too, and so does NaN") {
  const GradcheckReport report = check_square(
      {3, 5}, [](const Tensor& x) { return (x.dtype() == DType::float32 ? 1.01 : 1) * ops::ones_like(x); });
  CHECK_LE(report.tensors.at(0).differences.share_of_tolerance, 1);
  CHECK_FALSE(report.passed());
  CHECK_FALSE(check_square({3}, [](const Tensor& x) { return ops::zeros_like(x) / 0; }).passed());
}

TEST_CASE("ties and corners are non-smooth points and not failures") {
  const GradcheckReport corner = gradcheck(ops::relu, floats({4}, {-1, 0, 2, 5e-7}));
  CHECK(corner.passed());
  CHECK_EQ(corner.non_smooth(), 1);
  const GradcheckReport tie = gradcheck(MaxPooling1D(), floats({1, 4, 1}, {3, 3, 1, 2}));
  CHECK(tie.passed());
  CHECK_EQ(tie.non_smooth(), 2);
}

TEST_CASE("at ties, a right gradient passes and a wrong one fails") {
  const auto pool = [](const Tensor& x) { return ops::max_pool(x, {.pool_size = 2}); };
  const Tensor windows = integers({4}, {0, 0, 1, 1});
  const auto spread = [&](const Tensor& y) { return ops::take(ops::take(y, windows, 1), windows, 2); };
  using Rule = std::function<Tensor(const Tensor& x, const Tensor& y, const Tensor& upstream)>;
  const auto passes_with = [&](const Rule& rule, const Tensor& x) {
    const auto backward = [&](const Tensors& in, const Tensor& out, const Tensor& upstream) {
      return Tensors{rule(in[0], out, upstream)};
    };
    return gradcheck(custom_gradient(pool, backward), x).passed();
  };
  const auto is_largest = [&](const Tensor& x, const Tensor& y) { return ops::equal(x, spread(y)).to(x.dtype()); };
  const Rule shared_evenly = [&](const Tensor& x, const Tensor& y, const Tensor& upstream) {
    const Tensor winners = 4 * ops::average_pool(is_largest(x, y), {.pool_size = 2});
    return is_largest(x, y) * spread(upstream / winners);
  };
  const Rule given_to_all = [&](const Tensor& x, const Tensor& y, const Tensor& upstream) {
    return is_largest(x, y) * spread(upstream);
  };
  const Rule as_an_average = [&](const Tensor&, const Tensor&, const Tensor& upstream) { return spread(upstream) / 4; };
  for (const double level : {0.0, 1.0, -2.5}) {
    CAPTURE(level);
    const Tensor x = ops::full({1, 4, 4, 1}, level);
    CHECK(gradcheck(pool, x).passed());
    CHECK(passes_with(shared_evenly, x));
    CHECK_FALSE(passes_with(given_to_all, x));
    CHECK_FALSE(passes_with(as_an_average, x));
    for (const double constant : {0.0, 1000.0}) {
      CHECK_FALSE(passes_with([&](const Tensor& at, auto&, auto&) { return ops::ones_like(at) * constant; }, x));
    }
  }
}

TEST_CASE("a slope at a corner must lie between those of its sides") {
  const auto passes_with = [](double slope_at_zero) {
    const auto backward = [&](const Tensors& in, const Tensor&, const Tensor& upstream) {
      return Tensors{upstream *
                     ops::where(ops::equal(in[0], 0), slope_at_zero, ops::greater(in[0], 0).to(in[0].dtype()))};
    };
    return gradcheck(custom_gradient([](const Tensor& x) { return ops::relu(x); }, backward), floats({3}, {-1, 0, 2}))
        .passed();
  };
  for (const double slope : {0.0, 0.5, 1.0}) CHECK(passes_with(slope));
  for (const double slope : {-0.1, 1.1, 1000.0}) CHECK_FALSE(passes_with(slope));
}

TEST_CASE("right gradients pass on flat images, through ties behind ties") {
  const Sequential pools{Input({8, 8, 1}), MaxPooling2D({.pool_size = 3, .strides = 1}), MinPooling2D(),
                         GlobalMaxPooling2D()};
  const Sequential network{Input({8, 8, 1}),
                           Conv2D({.filters = 2, .kernel_size = 3, .padding = "same", .activation = "relu"}),
                           MaxPooling2D(), Flatten(), Dense({.units = 2})};
  for (const Tensor& x : {ops::zeros({2, 8, 8, 1}), ops::ones({2, 8, 8, 1}), ops::round(noise({2, 8, 8, 1}, 1))}) {
    for (const Model& model : {Model(pools), Model(network)}) {
      const GradcheckReport report = gradcheck(model, x, {.samples = 24});
      CHECK_MESSAGE(report.passed(), report);
    }
  }
}

TEST_CASE("a function of several inputs is checked in each, and integers are passed on") {
  const auto function = [](const Tensors& x) { return std::pair(ops::take(x[0], x[1]) * x[2], ops::exp(x[2])); };
  const GradcheckReport report = gradcheck(function, {noise({4}, 1), integers({2}, {3, 3}), noise({2}, 2)});
  CHECK(report.passed());
  CHECK_EQ(report.tensors.size(), 2);
  CHECK_ERROR(gradcheck(ops::abs, integers({1}, {1})), "no float input");
}

TEST_CASE("a model is checked in training mode, with its weights, and is left as it was") {
  const Sequential model{Input({9, 8, 2}),
                         Conv2D({.filters = 3, .kernel_size = 3, .name = "stem"}),
                         BatchNormalization(),
                         ReLU(),
                         FractionalMaxPooling2D({.output_ratio = 0.7}),
                         Dropout({.rate = 0.3}),
                         Flatten(),
                         Dense({.units = 2, .activation = "softmax"})};
  const Tensors before = model.get_weights();
  const GradcheckReport report = gradcheck(model, Shape{3, 9, 8, 2}, {.samples = 20});
  CHECK_MESSAGE(report.passed(), report);
  CHECK_EQ(report.tensors.size(), 7);
  CHECK_EQ(report.tensors.at(1).name, "stem/kernel");
  CHECK_EQ(report.non_smooth(), 0);
  for (size_t i = 0; i < before.size(); ++i) CHECK_CLOSE(model.get_weights()[i], before[i], 0);
  CHECK_EQ(model.dtype(), DType::float32);
}
