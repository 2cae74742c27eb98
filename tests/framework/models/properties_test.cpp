// Seeded random shapes and architectures. TARN_TEST_SEEDS raises the number of cases.
#include <random>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

class Draws {
 public:
  explicit Draws(int seed) : engine_(seed) {}

  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(engine_() % (most - least + 1)); }
  bool flip() { return between(0, 1) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  std::vector<int64_t> sizes(int64_t count, int64_t least, int64_t most) {
    std::vector<int64_t> all(count);
    for (int64_t& size : all) size = between(least, most);
    return all;
  }

 private:
  std::mt19937 engine_;
};

int seed_count(int usual) {
  const char* wanted = std::getenv("TARN_TEST_SEEDS");
  return wanted != nullptr ? std::stoi(wanted) : usual;
}

/// The results of `function` and its gradients, with the inputs on `device`.
Tensors with_gradients(const std::function<Tensor(const Tensors&)>& function, Tensors inputs, Device device) {
  for (Tensor& input : inputs) input = input.to(device);
  const auto [value, pullback] = vjp(function, inputs);
  Tensors all = pullback(noise(value.shape(), 7).to(device));
  all.push_back(value);
  return all;
}

void check_against_reference(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs) {
  const Tensors got = with_gradients(function, inputs, tested_device());
  const Tensors expected = with_gradients(function, inputs, "reference");
  for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], 5e-5);
}

Symbol random_block(Draws& draws, const Symbol& x, const DataFormat& format) {
  const int64_t axis = format.channels_first() ? 1 : -1;
  const auto conv = [&](int64_t filters, int64_t stride) {
    return Conv2D({.filters = filters,
                   .kernel_size = draws.one_of({1, 3, 3, 5}),
                   .strides = stride,
                   .padding = "same",
                   .data_format = format,
                   .activation = draws.one_of({"linear", "relu", "tanh"}),
                   .use_bias = draws.flip()})(x);
  };
  switch (draws.between(0, 9)) {
    case 0: return ReLU()(Add()({x, BatchNormalization({.axis = axis})(conv(x.shape()[axis], 1))}));
    case 1: return Concatenate({.axis = axis})({x, conv(draws.between(1, 9), 1)});
    case 2:
      return DepthwiseConv2D(
          {.kernel_size = 3, .strides = draws.between(1, 2), .padding = "same", .data_format = format})(x);
    case 3:
      return MaxPooling2D({.pool_size = draws.between(2, 3), .strides = 2, .padding = "same", .data_format = format})(
          ReLU()(x));
    case 4:
      return AveragePooling2D({.pool_size = 2, .padding = 1, .data_format = format, .count_include_pad = draws.flip()})(
          x);
    case 5: return AdaptiveAveragePooling2D({.output_size = draws.sizes(2, 2, 9), .data_format = format})(x);
    case 6: return Dropout({.rate = 0.2})(x);
    case 7: return BatchNormalization({.axis = axis})(x);
    default: {
      const int64_t filters = draws.one_of({1, 5, 16, 24, 33});
      return conv(filters, draws.between(1, 2));
    }
  }
}

Model random_model(int seed) {
  set_random_seed(seed);
  Draws draws(seed);
  const DataFormat format = draws.one_of({"channels_last", "channels_last", "channels_first"});
  const Shape sizes = draws.sizes(2, 5, 14);
  const Shape channels{draws.one_of({1, 3, 16})};
  const Input input(format.channels_first() ? join(channels, sizes) : join(sizes, channels));
  Symbol x = input;
  for (int64_t blocks = draws.between(2, 6); blocks > 0; --blocks) x = random_block(draws, x, format);
  Model model(input, Dense({.units = 3})(Flatten()(x)));
  model.compile({.optimizer = SGD({.learning_rate = 1e-3, .momentum = 0.5}), .loss = "mse"});
  return model;
}

}  // namespace

TEST_CASE("convolution and pooling of random shapes agree with the reference, forward and backward") {
  for (int seed = 0; seed < seed_count(60); ++seed) {
    CAPTURE(seed);
    Draws draws(seed);
    const int64_t rank = draws.between(1, 3);
    const int64_t groups = draws.one_of({1, 1, 2, 9});
    const int64_t channels = groups == 9 ? 1 : draws.one_of({1, 2, 3, 7, 17});
    const Shape window = draws.flip() ? draws.sizes(rank, 3, 3) : draws.sizes(rank, 1, 4);
    const Sizes strides = draws.sizes(rank, 1, draws.between(1, 3));
    const Sizes dilation = draws.sizes(rank, 1, draws.between(1, 2));
    const Shape sizes = draws.sizes(rank, 7, 7 + 20 / (rank * rank));
    const int64_t batch = draws.between(1, 3);
    const DataFormat format = draws.one_of({"channels_last", "channels_first"});
    const Shape sample = format.channels_first() ? join({groups * channels}, sizes) : join(sizes, {groups * channels});
    const Tensor x = noise(join({batch}, sample), seed);
    const Padding padding = draws.one_of({"valid", "same"});
    const bool ceil_mode = draws.flip();
    const Sizes output = draws.sizes(rank, 1, 9);

    const Tensor kernel = noise(join(window, {channels, groups * draws.between(1, groups == 9 ? 2 : 19)}), seed + 1);
    using Args = const Tensors&;
    check_against_reference(
        [&](Args a) {
          return ops::conv(a[0], a[1], {strides, padding, format, dilation, groups});
        },
        {x, kernel});
    check_against_reference(
        [&](Args a) {
          return ops::max_pool(a[0], {window.sizes(), strides, padding, format, ceil_mode, dilation});
        },
        {x});
    check_against_reference(
        [&](Args a) {
          return ops::average_pool(a[0], {window.sizes(), strides, padding, format, ceil_mode, seed % 2 == 0});
        },
        {x});
    check_against_reference(
        [&](Args a) {
          return ops::lp_pool(a[0], {1.5, window.sizes(), strides, padding, format, ceil_mode});
        },
        {x});
    check_against_reference(
        [&](Args a) {
          return ops::adaptive_max_pool(a[0], {output, format}) + ops::adaptive_average_pool(a[0], {output, format});
        },
        {x});
  }
}

TEST_CASE("random architectures train as on the reference, and predict the same after saving") {
  const TemporaryFolder folder;
  for (int seed = 0; seed < seed_count(20); ++seed) {
    CAPTURE(seed);
    const Model model = random_model(seed);
    const Model oracle = random_model(seed);
    model.to(tested_device());
    oracle.to("reference");
    const Tensor x = noise(model.input_specs()[0].shape.with(0, 7), seed);
    const FitOptions options{.batch_size = 4, .shuffle = false};
    const double loss = model.fit(x, noise({7, 3}, 1), options)["loss"][0];
    CHECK_EQ(loss, doctest::Approx(oracle.fit(x, noise({7, 3}, 1), options)["loss"][0]).epsilon(1e-4));
    model.save(folder.path("model.keras"));
    CHECK_CLOSE(load_model(folder.path("model.keras")).predict(x), oracle.predict(x), 5e-4);
  }
}
