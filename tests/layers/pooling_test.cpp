#include <cmath>

#include "examples/two_pool.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::ops;
using namespace tarn::testing;

namespace {

/// As in make_pooling_values.py.
Tensor pattern(const Shape& shape, int64_t step) {
  const Tensor numbers = reshape(arange(shape.size()), shape);
  return mod(mod(numbers * numbers * step + numbers, 101), 13) / 4 - 1.5;
}

Tensor stored(const Config& array) {
  Shape shape;
  std::vector<double> values;
  from_config(array["shape"], shape);
  from_config(array["values"], values);
  return {shape, values};
}

Tensor line(const std::vector<float>& values) { return floats({1, std::ssize(values), 1}, values); }

}  // namespace

TEST_CASE("layers give PyTorch's values, indices and gradients, on both devices and in both data formats") {
  const Config cases = Config::parse(contents_of(TARN_SOURCE_DIR "/tests/layers/pooling_values.json"));
  for (const Config& expected : cases.items()) {
    const std::string class_name = expected["class_name"].as_string();
    for (const Device device : {"cpu", "reference"}) {
      for (const DataFormat format : {"channels_first", "channels_last"}) {
        if (class_name.ends_with("old2D") && !format.channels_first()) continue;
        INFO(class_name, " ", expected["config"].dump(), " ", device.name(), " ", format.name());
        Config config = expected["config"];
        config.set("data_format", format.name());
        const Layer layer = layer_from_config(Config::object({{"class_name", class_name}, {"config", config}}));
        const Tensor x = pattern(stored(expected["gradient"]).shape(), 7).to(device);
        GradientTape tape;
        tape.watch(x);
        Tensors outputs = layer.call({format.channels_first() ? x : move_axis(x, 1, -1)});
        REQUIRE_EQ(outputs.size(), expected["outputs"].items().size());
        for (size_t i = 0; i < outputs.size(); ++i) {
          if (!format.channels_first()) outputs[i] = move_axis(outputs[i], -1, 1);
          CHECK_CLOSE(outputs[i], stored(expected["outputs"].items()[i]));
        }
        CHECK_CLOSE(tape.gradient(outputs[0], x, pattern(outputs[0].shape(), 3)), stored(expected["gradient"]));
      }
    }
  }
}

TEST_CASE("max pooling propagates NaN, never picks padding, and prefers the first of equals") {
  for (const Device device : {"cpu", "reference"}) {
    const Pooled odd =
        max_pool_with_indices(line({0, NAN, NAN, NAN, -INFINITY, -INFINITY, -5}).to(device), {.padding = "same"});
    CHECK_CLOSE(odd.values, line({NAN, NAN, -INFINITY, -5}));
    CHECK_CLOSE(odd.indices, line({1, 2, 4, 6}));
    CHECK_EQ(max_pool_with_indices(floats({1, 2, 2, 1}, {1, 2, 2, 2}).to(device)).indices.item(), 1);
    CHECK_EQ(max_pool_with_indices(floats({1, 2, 2, 1}, {1, NAN, NAN, 2}).to(device)).indices.item(), 1);
  }
}

TEST_CASE("LP pooling neither overflows nor divides by zero") {
  for (const Device device : {"cpu", "reference"}) {
    const auto total = [](const Tensor& x) { return sum(lp_pool(x)); };
    CHECK_CLOSE(grad(total)(line({0, 0, 3, -4}).to(device)), line({0, 0, 0.6, -0.8}));
    CHECK_CLOSE(lp_pool(line({3e30, -4e30}).to(device), {.norm_type = 200}) / 1e30, line({4}));
    CHECK_CLOSE(lp_pool(line({3, -4, 1, NAN}).to(device), {.norm_type = INFINITY}), line({4, NAN}));
    CHECK_CLOSE(lp_pool(line({INFINITY, 1, 1, NAN}).to(device), {.norm_type = 1.5}), line({INFINITY, NAN}));
  }
}

TEST_CASE("a long average keeps its precision") {
  CHECK_CLOSE(adaptive_average_pool(full({1, 3'000'000, 5}, 0.1), {.output_size = 1}) * 10, ones({1, 1, 5}));
  CHECK_CLOSE(adaptive_average_pool(full({1, 300'000, 2, 1}, 0.1), {.output_size = 1}) * 10, ones({1, 1, 1, 1}));
  CHECK_CLOSE(adaptive_average_pool(full({1, 90 + 8 * 100'000, 1}, 0.1), {.output_size = 8}) * 10, ones({1, 8, 1}));
}

TEST_CASE("ops take no batch axis, several, or no samples") {
  const Tensor x = noise({2, 3, 6, 5, 4}, 1);
  const Tensor flat = reshape(x, {6, 6, 5, 4});
  const std::vector<std::function<Tensor(const Tensor&)>> pools{
      [](const Tensor& t) {
        return max_pool(t, {.pool_size = {3, 2}});
      },
      [](const Tensor& t) { return average_pool(t, {.data_format = "channels_first", .spatial_rank = 2}); },
      [](const Tensor& t) {
        return adaptive_max_pool(t, {.output_size = {keep_size, 2}});
      },
      [](const Tensor& t) { return global_max_pool(t, {.spatial_rank = 2}); },
      [](const Tensor& t) { return spatial_pyramid_pool(t, {.spatial_rank = 2}); },
      [](const Tensor& t) {
        return fractional_max_pool(t, {.output_ratio = {0.5, 0.7}});
      },
      [](const Tensor& t) { return reduce_window(t, 1, multiply, {.padding = "same", .spatial_rank = 2}); },
      [](const Tensor& t) {
        return fold(unfold(t, {.kernel_size = {2, 3}}), {.output_size = {5, 4}, .kernel_size = {2, 3}});
      },
      [](const Tensor& t) {
        const Pooled pooled = max_pool_with_indices(t, {.spatial_rank = 2});
        return max_unpool(pooled.values, pooled.indices, {.output_size = {6, 5}});
      }};
  for (const auto& pool : pools) {
    const Tensor expected = pool(flat);
    CHECK_CLOSE(pool(x), reshape(expected, join({2, 3}, expected.shape().from(1))));
    CHECK_CLOSE(pool(squeeze(slice(flat, {{0, 1}}), 0)), squeeze(slice(expected, {{0, 1}}), 0));
    CHECK_EQ(pool(slice(flat, {{0, 0}})).shape(), expected.shape().with(0, 0));
  }
}

TEST_CASE("unpooling adds repeated indices, and finds its size") {
  const Tensor indices = integers({1, 3, 1}, {1, 1, 3});
  CHECK_CLOSE(max_unpool(line({1, 2, 4}), indices, {.strides = 1}), line({0, 3, 0, 4}));
  CHECK_CLOSE(max_unpool(line({1, 2, 4}), indices, {.output_size = 5}), line({0, 3, 0, 4, 0}));
  CHECK_EQ(max_unpool(line({1, 2, 4}), indices, {.pool_size = 3, .strides = 2, .padding = "same"}).shape()[1], 6);
  CHECK_EQ(max_unpool(line({1, 2, 4}), indices, {.pool_size = 3, .strides = 2, .padding = 1}).shape()[1], 5);
  const Sequential round_trip{Input({4, 1}), MaxPooling1D({.return_indices = true}), MaxUnpooling1D()};
  CHECK_CLOSE(round_trip(line({1, 2, 4, 3})), line({0, 2, 4, 0}));
}

TEST_CASE("fractional pooling places each sample's windows from its own offset") {
  constexpr int64_t n = 23;
  const std::vector<float> offsets{0, 0.3F, 0.5F, 0.77F, 0.999F};
  for (const int64_t m : {1, 2, 9, 21}) {
    std::vector<float> starts;
    for (const double u : offsets) {
      const double a = (n - 3.0) / static_cast<double>(m - 1);
      for (int64_t i = 0; i + 1 < m; ++i)
        starts.push_back(static_cast<float>(std::floor((static_cast<double>(i) + u) * a) - std::floor(u * a)));
      starts.push_back(n - 3);
    }
    // In a falling input, each window's maximum is its first cell.
    const Tensor falling = broadcast_to(-arange(n, DType::float32), {5, 1, n});
    const FractionalPoolOptions options{.pool_size = 3, .output_size = m, .data_format = "channels_first"};
    const Pooled pooled = fractional_max_pool_with_indices(falling, options, floats({5, 1}, offsets));
    CHECK_CLOSE(pooled.indices, floats({5, 1, m}, starts));
    CHECK_CLOSE(pooled.values, -floats({5, 1, m}, starts));
  }
  const Tensor x = noise({3, 17, 14, 2}, 1);
  const FractionalPoolOptions options{.output_ratio = 0.7};
  CHECK_CLOSE(fractional_max_pool_with_indices(x, options, full({3, 2}, 0.5)).indices,
              fractional_max_pool_with_indices(x, options).indices);
  const FractionalMaxPooling2D layer({.output_ratio = 0.7, .seed = 1});
  CHECK_CLOSE(layer(x), fractional_max_pool(x, options));
  CHECK_NE(difference(layer(x, {.training = true}), layer(x, {.training = true})), "");
}

TEST_CASE("reduce_window runs a user's reduction, and skips padding") {
  CHECK_CLOSE(reduce_window(full({1, 4, 4, 1}, 2), 1, multiply), full({1, 2, 2, 1}, 16));
  const auto digits = [](const Tensor& total, const Tensor& cell) { return 10 * total + cell; };
  CHECK_CLOSE(reduce_window(line({1, 2, 3}), 9, digits, {.pool_size = 3, .strides = 1, .padding = "same"}),
              line({912, 9123, 923}));
  const Tensor x = noise({2, 7, 6, 3}, 1);
  CHECK_CLOSE(reduce_window(x, -INFINITY, maximum, {.strides = 2, .padding = 1, .ceil_mode = true, .dilation_rate = 2}),
              max_pool(x, {.strides = 2, .padding = 1, .ceil_mode = true, .dilation_rate = 2}));
}

TEST_CASE("channels-last patches turn convolution into a product") {
  const Tensor x = noise({2, 6, 5, 3}, 1);
  const Tensor kernel = noise({3, 2, 3, 4}, 2);
  const Tensor patches = unfold(x, {.kernel_size = {3, 2}, .padding = "same", .data_format = "channels_last"});
  CHECK_CLOSE(reshape(matmul(patches, reshape(kernel, {18, 4})), {2, 6, 5, 4}), conv(x, kernel, {.padding = "same"}));
  const Tensor other = noise(patches.shape(), 3);
  const Tensor folded =
      fold(other, {.output_size = {6, 5}, .kernel_size = {3, 2}, .padding = "same", .data_format = "channels_last"});
  CHECK_CLOSE(sum(folded * x), sum(other * patches), 1e-5);
}

TEST_CASE("the two-pool gather form equals the native op") {
  for (const auto& [n, m] : {std::pair(5001, 5000), {10, 3}, {12, 4}, {3, 8}, {7, 1}, {1, 2}}) {
    const Tensor x = noise({2, n, 5, 3}, n);
    CHECK_CLOSE(two_pool::adaptive_pool(x, {m, 3}, two_pool::average),
                adaptive_average_pool(x, {.output_size = {m, 3}}));
    CHECK_CLOSE(two_pool::adaptive_pool(x, {m, 3}, two_pool::maximum), adaptive_max_pool(x, {.output_size = {m, 3}}),
                0);
  }
}

TEST_CASE("bad sizes name the layer and the numbers") {
  const Tensor x = line({1, 2, 3});
  CHECK_ERROR(AveragePooling1D({.strides = -1, .name = "pool"}), "'pool'", "strides", "-1");
  CHECK_ERROR(AdaptiveMaxPooling2D({.output_size = {2, 0}, .name = "pool"}), "'pool'", "output_size", "0");
  CHECK_ERROR(MaxPooling1D({.pool_size = 6, .padding = 1, .name = "pool"})(x), "'pool'", "window of 6",
              "3 padded to 5");
  CHECK_ERROR(MaxPooling1D({.padding = {{2, 0}}, .name = "pool"})(x), "'pool'", "window 0 of 2 touches no input");
  CHECK_ERROR(MaxUnpooling1D({.name = "pool"}).call({x, integers({1, 3, 1}, {0, 6, 1})}), "'pool'", "index 6",
              "0 to 5");
  CHECK_ERROR(AdaptiveAveragePooling1D({.output_size = int64_t{1} << 50, .name = "pool"})(x), "'pool'",
              "1125899906842624", "memory");
  CHECK_ERROR(AdaptiveAveragePooling2D({.output_size = int64_t{1} << 40, .name = "pool"}), "'pool'",
              "too large to exist");
  CHECK_ERROR(FractionalMaxPooling1D({.output_size = 3, .name = "pool"})(x), "'pool'", "3 windows of 2", "input of 3");
  CHECK_ERROR(FractionalMaxPooling1D(), "output_size or output_ratio");
  CHECK_ERROR(SpatialPyramidPooling1D({.mode = "median"}), "median");
  CHECK_ERROR(fold(zeros({1, 7, 4}), {.output_size = 3, .kernel_size = 2}), "fold", "(1, 7, 4)", "4 taps");
  CHECK_ERROR(max_pool(zeros({3, 3})), "max_pool", "(3, 3)", "spatial_rank");
}
