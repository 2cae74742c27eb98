// Results that are known by arithmetic, which anchor the reference that the op table compares with.

#include <cmath>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::ops;
using namespace tarn::testing;

namespace {

Tensor counting(const Shape& shape, Device device) {
  return reshape(arange(shape.size(), DType::float32, device), shape);
}

}  // namespace

TEST_CASE("both devices give the values of arithmetic") {
  for (const Device device : {"cpu", "reference"}) {
    INFO(device.name());
    const Tensor x = counting({2, 3}, device);
    CHECK_CLOSE(matmul(x, x, {.transpose_b = true}), floats({2, 2}, {5, 14, 14, 50}));
    CHECK_CLOSE(sum(x, 0), floats({3}, {3, 5, 7}));
    CHECK_CLOSE(prod(x + 1, 1), floats({2}, {6, 120}));
    CHECK_CLOSE(var(x), floats({}, {35.0F / 12}));
    CHECK_CLOSE(transpose(x), floats({3, 2}, {0, 3, 1, 4, 2, 5}));
    CHECK_CLOSE(slice(x, {{-1, {}}, {{}, {}, -2}}), floats({1, 2}, {5, 3}));
    CHECK_CLOSE(pad(x, {{0, 0}, {1, 0}}, 9), floats({2, 4}, {9, 0, 1, 2, 9, 3, 4, 5}));
    CHECK_CLOSE(scatter_add(x, integers({1, 3}, {1, 1, 0}).to(device), 1, 2), floats({2, 2}, {2, 1, 5, 7}));
    CHECK_CLOSE(mod(x - 3, 2), floats({2, 3}, {1, 0, 1, 0, 1, 0}));
    CHECK_CLOSE(softmax(log(x + 1)), floats({2, 3}, {1 / 6.F, 2 / 6.F, 3 / 6.F, 4 / 15.F, 5 / 15.F, 6 / 15.F}));

    const Tensor image = counting({1, 3, 3, 1}, device);
    const Tensor kernel = counting({2, 2, 1, 1}, device);
    CHECK_CLOSE(conv(image, kernel), floats({1, 2, 2, 1}, {19, 25, 37, 43}));
    CHECK_CLOSE(conv(image, kernel, {.strides = 2, .padding = "same"}), floats({1, 2, 2, 1}, {19, 10, 7, 0}));
    CHECK_CLOSE(max_pool(image, {.strides = 1}), floats({1, 2, 2, 1}, {4, 5, 7, 8}));
    CHECK_CLOSE(adaptive_average_pool(image, {.output_size = {1, 2}}), floats({1, 1, 2, 1}, {3.5, 4.5}));
    CHECK_CLOSE(batch_norm_training(x, {}, {}, {.epsilon = 0}).output, floats({2, 3}, {-1, -1, -1, 1, 1, 1}));
  }
}

TEST_CASE("functions of one argument are right in every element, far into their range and for special values") {
  std::vector<float> values{0, -0.0F, INFINITY, -INFINITY, NAN, 1e-41F, -1, 2.5, 3.5, 88.5, -100};
  for (int power = -60; power < 80; ++power) {
    for (const float sign : {-1.0F, 1.0F}) values.push_back(sign * std::pow(1.37F, static_cast<float>(power) / 3));
  }
  const Tensor x = floats({std::ssize(values)}, values);
  int number = 0;
  for (const auto op : {ops::exp, ops::expm1, ops::log, ops::log1p, ops::tanh, sigmoid, softplus, ops::erf, rsqrt, relu,
                        sign, ops::round}) {
    CAPTURE(number++);
    const Tensor expected = op(x.to("reference")).to("cpu");
    const Tensor scale = where(less(abs(expected), INFINITY), maximum(abs(expected), 1e-30), 1);
    CHECK_CLOSE(op(x) / scale, expected / scale);
  }
}

TEST_CASE("a large product is right") {
  const Tensor a = noise({521, 515}, 1);
  const Tensor b = noise({530, 515}, 2);
  CHECK_CLOSE(matmul(a, b, {.transpose_b = true}), matmul(a.to("reference"), transpose(b).to("reference")), 3e-6);
}

TEST_CASE("variance does not cancel when the mean is large") {
  const Tensor x = noise({5000, 3}, 1) + 10000;
  CHECK_CLOSE(channel_moments(x).variance, var(x.to(DType::float64), 0), 1e-5);
}

TEST_CASE("cross-entropy keeps a very wrong prediction's loss") {
  CHECK_CLOSE(softmax_cross_entropy(floats({1, 2}, {0, 400}), integers({1}, {0})), floats({1}, {400}));
  CHECK_CLOSE(softmax_cross_entropy(floats({1, 2}, {0, -INFINITY}), floats({1, 2}, {1, 0})), floats({1}, {0}));
}

TEST_CASE("types mix as documented") {
  const Tensor bytes({2}, std::vector<uint8_t>{200, 51});
  CHECK_CLOSE(bytes / 255, floats({2}, {200 / 255.F, 0.2F}));
  CHECK_CLOSE(bytes + 300, floats({2}, {500, 351}));
  CHECK_EQ((bytes * 2.0).dtype(), DType::float32);
  CHECK_EQ(sum(bytes).item<int64_t>(), 251);
  CHECK_EQ((integers({}, {int64_t{1} << 60}) + 1).item<int64_t>(), (int64_t{1} << 60) + 1);
  CHECK_CLOSE(floats({4}, {-1.9F, NAN, 1e30F, 7.9F}).to(DType::uint8), floats({4}, {0, 0, 255, 7}));
  CHECK_CLOSE(floor_divide(integers({2}, {-7, 7}), 2), floats({2}, {-4, 3}));
}

TEST_CASE("empty tensors give empty or neutral results") {
  const Tensor none = zeros({0, 5, 5, 3});
  CHECK_EQ(conv(none, ones({3, 3, 3, 2})).shape(), Shape{0, 3, 3, 2});
  CHECK_CLOSE(conv_filter_gradient(none, zeros({0, 3, 3, 2}), {3, 3, 3, 2}), zeros({3, 3, 3, 2}));
  CHECK_CLOSE(sum(none) + prod(none), floats({}, {1}));
  CHECK_ERROR(max(none), "max", "empty");
}

TEST_CASE("random numbers have the right moments, and depend only on seed and position") {
  const Tensor uniform = random::uniform({200, 500}, {.minval = -1, .maxval = 3, .seed = 5});
  CHECK_CLOSE(stack({mean(uniform), var(uniform)}), floats({2}, {1, 16 / 12.F}), 0.01);
  const Tensor normal = random::normal({100'000}, {.mean = 1, .stddev = 2, .seed = 6});
  CHECK_CLOSE(stack({mean(normal), var(normal)}), floats({2}, {1, 4}), 0.01);

  const random::SeedGenerator whole(7);
  const random::SeedGenerator share(7);
  const Tensor first = random::uniform({6, 5}, {.seed = whole.next()});
  CHECK_CLOSE(random::uniform({2, 5}, {.seed = share.next(4)}), slice(first, {{4, 6}}), 0);
  CHECK_NE(difference(random::uniform({6, 5}, {.seed = whole.next()}), first), "");
  CHECK_CLOSE(scatter_add(ones({50}), random::permutation(50, 1), 0, 50), ones({50}));
}

TEST_CASE("mistakes name the op and the shapes") {
  const Tensor x = zeros({2, 3});
  CHECK_ERROR(x + zeros({4}), "add", "(2, 3)", "(4,)");
  CHECK_ERROR(matmul(x, x), "matmul", "3 columns meet 2 rows");
  CHECK_ERROR(reshape(x, {4, -1}), "reshape", "6 elements");
  CHECK_ERROR(sum(x, 2), "axis 2", "(2, 3)");
  CHECK_ERROR(take(x, integers({1}, {2})), "take", "index 2", "0 to 1");
  CHECK_ERROR(conv(zeros({1, 2, 2, 1}), zeros({3, 3, 1, 1})), "conv", "window of 3", "input of 2");
  CHECK_ERROR(conv(zeros({1, 4, 4, 2}), zeros({3, 3, 1, 1})), "2 channels", "expects 1");
  CHECK_ERROR(x + x.to("reference"), "different devices");
  CHECK_ERROR(zeros({1 << 30, 1 << 20}), "GB of memory");
  CHECK_ERROR(x + Tensor(), "never given a value");
}

TEST_CASE("floor division agrees with the remainder, and a product has second derivatives at a zero") {
  CHECK_EQ(ops::floor_divide(Tensor::scalar(1, DType::float64), 0.1).item(), 9);
  CHECK_EQ(ops::floor_divide(Tensor::scalar(1, DType::float32, tested_device()), 0.1).item(), 9);
  const auto product = [](const Tensor& x) { return ops::prod(x); };
  CHECK_CLOSE(hessian(product)(floats({3}, {0, 2, 3})), floats({3, 3}, {0, 3, 2, 3, 0, 0, 2, 0, 0}));
  CHECK_CLOSE(hessian(product)(floats({3}, {0, 0, 3})), floats({3, 3}, {0, 3, 0, 3, 0, 0, 0, 0, 0}));
  CHECK_CLOSE(ops::logical_not(floats({2}, {0, 5})), integers({2}, {1, 0}));
}

TEST_CASE("working memory that cannot exist is an error") {
  const auto dilated = [](int64_t rate) {
    return ops::conv(noise({1, 4, 4, 1}, 1), noise({3, 3, 1, 1}, 2), {.padding = "same", .dilation_rate = rate});
  };
  CHECK_ERROR(dilated(1'073'741'822), "overflow");
  CHECK_ERROR(dilated(10'000'000), "memory");
}

TEST_CASE("a window that steps over the input is refused, however late it comes") {
  // Window i reads the cells i - 70,001 and i, so only window 70,000 misses all 70,000 cells.
  const MaxPoolOptions options{
      .pool_size = 2, .strides = 1, .padding = std::vector<Margins>{{70'001, 2}}, .dilation_rate = 70'001};
  CHECK_ERROR(ops::max_pool(ops::ones({1, 70'000, 1}), options), "window 70000 of 70002 touches no input");
}
