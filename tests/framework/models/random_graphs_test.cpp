// Seeded random models. Captured and eager runs on the tested device are compared with the reference device.
#include <random>

#include "backends/support/fail.hpp"
#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Grows a model block by block. The same seed gives the same graph and the same weights.
class RandomGraph {
 public:
  explicit RandomGraph(int seed) : engine_(seed), is_channels_first_(chance(0.25)) {
    set_random_seed(seed);
    const int64_t channels = pick<int64_t>({1, 3, 8, 16});
    const Shape image{pick<int64_t>({7, 12, 16}), pick<int64_t>({8, 11, 16})};
    const Input input(is_channels_first_ ? join({channels}, image) : join(image, {channels}));
    Symbol x = convolved(input, width(), 1);
    for (int blocks = pick({2, 3, 5}); blocks > 0; --blocks) x = block(x);
    const Symbol features = chance(0.5) ? Flatten()(x) : GlobalAveragePooling2D({.data_format = format()})(x);
    model_.emplace(input, Dense({.units = 3})(features));
  }

  Model model() const { return *model_; }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  bool chance(double share) { return static_cast<double>(engine_() % 100) < 100 * share; }

  int64_t width() { return pick<int64_t>({2, 5, 8, 16, 17, 24}); }
  std::string activation() { return pick<const char*>({"linear", "relu", "relu", "tanh", "gelu", "silu", "sigmoid"}); }
  DataFormat format() const { return is_channels_first_ ? "channels_first" : "channels_last"; }
  int64_t channel_axis() const { return is_channels_first_ ? 1 : -1; }

  /// Now and then a layer is frozen, which lets the passes fold its weights.
  Layer perhaps_frozen(const Layer& layer) {
    layer.set_trainable(chance(0.8));
    return layer;
  }

  Symbol convolved(const Symbol& x, int64_t filters, int64_t strides) {
    return perhaps_frozen(Conv2D({.filters = filters,
                                  .kernel_size = pick({1, 2, 3, 3, 3}),
                                  .strides = strides,
                                  .padding = "same",
                                  .data_format = format(),
                                  .dilation_rate = strides == 1 ? pick({1, 1, 2}) : 1,
                                  .activation = activation(),
                                  .use_bias = chance(0.7),
                                  .bias_initializer = "random_normal"}))(x);
  }

  Symbol normalized(const Symbol& x) {
    if (chance(0.2)) return LayerNormalization({.axis = {channel_axis()}})(x);
    if (chance(0.2)) return GroupNormalization({.groups = 1, .axis = channel_axis()})(x);
    return perhaps_frozen(
        BatchNormalization({.axis = channel_axis(), .momentum = 0.5, .beta_initializer = "random_normal"}))(x);
  }

  Symbol pooled(const Symbol& x) {
    const int64_t size = pick({2, 3});
    const int64_t strides = pick({1, 2});
    if (chance(0.6))
      return MaxPooling2D({.pool_size = size, .strides = strides, .padding = "same", .data_format = format()})(x);
    return AveragePooling2D({.pool_size = size, .strides = strides, .padding = "same", .data_format = format()})(x);
  }

  Symbol block(const Symbol& x) {
    const int64_t channels = x.shape()[channel_axis()];
    const std::vector<std::function<Symbol()>> blocks{
        [&] {
          const int64_t filters = width();
          return convolved(x, filters, pick({1, 2}));
        },
        [&] { return ReLU()(normalized(convolved(x, width(), 1))); },
        [&] {
          return ReLU()(Add()({x, normalized(convolved(x, channels, 1))}));
        },
        [&] {
          return Multiply()({x, convolved(x, channels, 1)});
        },
        [&] {
          return Concatenate({.axis = channel_axis()})({x, convolved(x, width(), 1)});
        },
        [&] { return pooled(x); },
        [&] {
          return DepthwiseConv2D(
              {.kernel_size = 3, .padding = "same", .data_format = format(), .activation = activation()})(x);
        },
        [&] {
          return Conv2DTranspose(
              {.filters = 4, .kernel_size = 3, .strides = pick({1, 2}), .padding = "same", .data_format = format()})(x);
        },
        [&] { return Dropout({.rate = 0.25})(x); },
        [&] { return Dense({.units = x.shape()[-1], .activation = activation()})(x); }};
    return blocks[engine_() % blocks.size()]();
  }

  std::mt19937 engine_;
  bool is_channels_first_;
  std::optional<Model> model_;
};

/// Predictions, the change of all weights in three steps, the last on a partial batch, and predictions after those.
Tensors outcome(int seed, Device device, bool is_eager) {
  const Model model = RandomGraph(seed).model();
  model.to(device);
  model.compile({.optimizer = SGD({.learning_rate = 0.002}), .loss = "mse", .run_eagerly = is_eager});
  const Tensor x = noise(model.input_specs()[0].shape.with(0, 19), seed);
  const auto weights = [&] {
    Tensors rows;
    for (const Tensor& weight : model.get_weights()) rows.push_back(ops::reshape(weight.to("cpu"), {-1}));
    return ops::concatenate(rows);
  };
  const Tensor first_predictions = model.predict(x, {.batch_size = 8});
  const Tensor start = weights();
  model.fit(x, noise({19, 3}, seed + 1), {.batch_size = 8, .shuffle = false});
  return {first_predictions, weights() - start, model.predict(x, {.batch_size = 8})};
}

}  // namespace

TEST_CASE("random graphs give the reference's numbers, captured and eager") {
  const ScopedSetting strict("TARN_STRICT_CAPTURE", "1");
  // Rounding can flip a ReLU or a near tie, which moves a gradient by more than it moves a prediction.
  const std::array tolerances{1e-4, 1e-2, 1e-3};
  for (int seed = 0; seed < (is_sanitized ? 8 : 40); ++seed) {
    CAPTURE(seed);
    const Tensors expected = outcome(seed, "reference", true);
    for (const bool is_eager : {true, false}) {
      CAPTURE(is_eager);
      const Tensors got = outcome(seed, tested_device(), is_eager);
      for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], tolerances[i]);
    }
  }
}
