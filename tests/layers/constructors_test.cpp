#include <type_traits>

#include "tests/support/support.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// The class and options of a layer, without the name that it was given.
std::string settings_of(const Layer& layer) {
  Config config = layer.get_config();
  config.erase("name");
  return layer.class_name() + config.dump();
}

}  // namespace

#define CHECK_SAME_LAYER(a, b) CHECK_EQ(settings_of(a), settings_of(b))

TEST_CASE("leading options go by position, in Keras's order") {
  CHECK_SAME_LAYER(Dense(10), Dense({.units = 10}));
  CHECK_SAME_LAYER(Dense(10, "relu"), Dense({.units = 10, .activation = "relu"}));
  CHECK_SAME_LAYER(Embedding(1000, 16), Embedding({.input_dim = 1000, .output_dim = 16}));
  CHECK_SAME_LAYER(Conv2D(32, 3), Conv2D({.filters = 32, .kernel_size = 3}));
  CHECK_SAME_LAYER(Conv2D(32, {3, 5}), Conv2D({.filters = 32, .kernel_size = {3, 5}}));
  CHECK_SAME_LAYER(Conv2D(32, 3, {2, 1}), Conv2D({.filters = 32, .kernel_size = 3, .strides = {2, 1}}));
  CHECK_SAME_LAYER(Conv1D(32, 3, 2, "same"),
                   Conv1D({.filters = 32, .kernel_size = 3, .strides = 2, .padding = "same"}));
  CHECK_SAME_LAYER(Conv2D(32, 3, 2, {1, 2}),
                   Conv2D({.filters = 32, .kernel_size = 3, .strides = 2, .padding = {1, 2}}));
  CHECK_SAME_LAYER(Conv2DTranspose(8, 3, 2, "same"),
                   Conv2DTranspose({.filters = 8, .kernel_size = 3, .strides = 2, .padding = "same"}));
  CHECK_SAME_LAYER(DepthwiseConv2D(3, 2, "same"), DepthwiseConv2D({.kernel_size = 3, .strides = 2, .padding = "same"}));
  CHECK_SAME_LAYER(SeparableConv2D(8, 3, 2, "same"),
                   SeparableConv2D({.filters = 8, .kernel_size = 3, .strides = 2, .padding = "same"}));
  CHECK_SAME_LAYER(MaxPooling2D(3), MaxPooling2D({.pool_size = 3}));
  CHECK_SAME_LAYER(MaxPooling2D({2, 3}, 1), MaxPooling2D({.pool_size = {2, 3}, .strides = 1}));
  CHECK_SAME_LAYER(AveragePooling2D(3, 2, "same"), AveragePooling2D({.pool_size = 3, .strides = 2, .padding = "same"}));
  CHECK_SAME_LAYER(LPPooling2D(4, 3, 2, 1), LPPooling2D({.norm_type = 4, .pool_size = 3, .strides = 2, .padding = 1}));
  CHECK_SAME_LAYER(AdaptiveAveragePooling2D(7), AdaptiveAveragePooling2D({.output_size = 7}));
  CHECK_SAME_LAYER(FractionalMaxPooling2D(3, 20), FractionalMaxPooling2D({.pool_size = 3, .output_size = 20}));
  CHECK_SAME_LAYER(SpatialPyramidPooling2D({1, 3, 4}), SpatialPyramidPooling2D({.levels = {1, 3, 4}}));
  CHECK_SAME_LAYER(SpatialPyramidPooling2D({1, 3}, "average"),
                   SpatialPyramidPooling2D({.levels = {1, 3}, .mode = "average"}));
  CHECK_SAME_LAYER(MaxUnpooling2D(3, 2, 1), MaxUnpooling2D({.pool_size = 3, .strides = 2, .padding = 1}));
  CHECK_SAME_LAYER(Unfold2D(3), Unfold2D({.kernel_size = 3}));
  CHECK_SAME_LAYER(Fold2D({28, 28}, 3), Fold2D({.output_size = {28, 28}, .kernel_size = 3}));
  CHECK_SAME_LAYER(Activation("relu"), Activation({.activation = "relu"}));
  CHECK_SAME_LAYER(ReLU(6), ReLU({.max_value = 6}));
  CHECK_SAME_LAYER(ReLU(6, 0.5, 1), ReLU({.max_value = 6, .negative_slope = 0.5, .threshold = 1}));
  CHECK_SAME_LAYER(LeakyReLU(0.2), LeakyReLU({.negative_slope = 0.2}));
  CHECK_SAME_LAYER(ELU(0.5), ELU({.alpha = 0.5}));
  CHECK_SAME_LAYER(Softmax(1), Softmax({.axis = 1}));
  CHECK_SAME_LAYER(Dropout(0.25), Dropout({.rate = 0.25}));
  CHECK_SAME_LAYER(SpatialDropout2D(0.25), SpatialDropout2D({.rate = 0.25}));
  CHECK_SAME_LAYER(GaussianNoise(0.1), GaussianNoise({.stddev = 0.1}));
  CHECK_SAME_LAYER(Concatenate(1), Concatenate({.axis = 1}));
  CHECK_SAME_LAYER(BatchNormalization(1, 0.9, 1e-5), BatchNormalization({.axis = 1, .momentum = 0.9, .epsilon = 1e-5}));
  CHECK_SAME_LAYER(LayerNormalization(1, 1e-5), LayerNormalization({.axis = 1, .epsilon = 1e-5}));
  CHECK_SAME_LAYER(GroupNormalization(8, 1, 1e-5), GroupNormalization({.groups = 8, .axis = 1, .epsilon = 1e-5}));
  CHECK_SAME_LAYER(MultiHeadAttention(8, 64), MultiHeadAttention({.num_heads = 8, .key_dim = 64}));
  CHECK_SAME_LAYER(GroupQueryAttention(64, 8, 2),
                   GroupQueryAttention({.head_dim = 64, .num_query_heads = 8, .num_key_value_heads = 2}));
  CHECK_SAME_LAYER(Reshape({7, 7, -1}), Reshape({.target_shape = {7, 7, -1}}));
  CHECK_SAME_LAYER(Reshape({-1}), Reshape({.target_shape = {-1}}));
  CHECK_SAME_LAYER(Permute({2, 1}), Permute({.dims = {2, 1}}));
  CHECK_SAME_LAYER(ZeroPadding2D(2), ZeroPadding2D({.padding = 2}));
  CHECK_SAME_LAYER(Cropping2D(2), Cropping2D({.cropping = 2}));
  CHECK_SAME_LAYER(UpSampling2D(3), UpSampling2D({.size = 3}));
  CHECK_SAME_LAYER(Rescaling(0.5, -1), Rescaling({.scale = 0.5, .offset = -1}));
  CHECK_SAME_LAYER(Normalization({1, 2}), Normalization({.axis = {1, 2}}));
  CHECK_SAME_LAYER(Resizing(24, 32, "bicubic"), Resizing({.height = 24, .width = 32, .interpolation = "bicubic"}));
  CHECK_SAME_LAYER(CenterCrop(24, 32), CenterCrop({.height = 24, .width = 32}));
  CHECK_SAME_LAYER(RandomCrop(24, 32), RandomCrop({.height = 24, .width = 32}));
  CHECK_SAME_LAYER(RandomFlip("horizontal"), RandomFlip({.mode = "horizontal"}));
  CHECK_SAME_LAYER(RandomTranslation(0.1, 0.2), RandomTranslation({.height_factor = 0.1, .width_factor = 0.2}));
  CHECK_SAME_LAYER(RandomZoom(0.2), RandomZoom({.height_factor = 0.2}));
  CHECK_SAME_LAYER(RandomRotation(0.1), RandomRotation({.factor = 0.1}));
  CHECK_SAME_LAYER(RandomContrast(0.2, {0, 1}), RandomContrast({.factor = 0.2, .value_range = {0, 1}}));
  CHECK_SAME_LAYER(MaxPooling2D(Sizes{2, 3}), MaxPooling2D({.pool_size = {2, 3}}));
  CHECK_SAME_LAYER(Permute(std::vector<int64_t>{2, 1}), Permute({.dims = {2, 1}}));
  static_assert(!std::is_constructible_v<Dense, double>);
  static_assert(!std::is_convertible_v<int, Dense>);
}

TEST_CASE("the other options follow by name") {
  CHECK_EQ(Dense(10, {.name = "relu"}).name(), "relu");
  CHECK_SAME_LAYER(Dense(10, {.name = "relu"}), Dense({.units = 10}));
  CHECK_SAME_LAYER(Dense(10, "relu", {.use_bias = false}),
                   Dense({.units = 10, .activation = "relu", .use_bias = false}));
  CHECK_SAME_LAYER(Conv2D(32, {3, 5}, {.padding = "same", .activation = "relu"}),
                   Conv2D({.filters = 32, .kernel_size = {3, 5}, .padding = "same", .activation = "relu"}));
  CHECK_SAME_LAYER(Conv2D(32, 3, {.groups = 2}), Conv2D({.filters = 32, .kernel_size = 3, .groups = 2}));
  CHECK_SAME_LAYER(Conv2D(32, 3, 2, {.groups = 2}),
                   Conv2D({.filters = 32, .kernel_size = 3, .strides = 2, .groups = 2}));
  CHECK_SAME_LAYER(MaxPooling2D(3, {.padding = 1}), MaxPooling2D({.pool_size = 3, .padding = 1}));
  CHECK_SAME_LAYER(Dropout(0.25, {.seed = 1}), Dropout({.rate = 0.25, .seed = 1}));
  CHECK_SAME_LAYER(BatchNormalization(1, {.epsilon = 0.5}), BatchNormalization({.axis = 1, .epsilon = 0.5}));
  // These would also fit the next leading option, if their names were dropped.
  CHECK_SAME_LAYER(Conv2D(32, 3, {.padding = 1, .groups = 2}),
                   Conv2D({.filters = 32, .kernel_size = 3, .padding = 1, .groups = 2}));
  CHECK_SAME_LAYER(RandomZoom(0.2, {.seed = 1}), RandomZoom({.height_factor = 0.2, .seed = 1}));
  CHECK_SAME_LAYER(ReLU(6, {.threshold = 1}), ReLU({.max_value = 6, .threshold = 1}));
  CHECK_SAME_LAYER(Resizing(8, 8, {.antialias = true}), Resizing({.height = 8, .width = 8, .antialias = true}));
  CHECK_SAME_LAYER(Resizing(8, 8, {.name = "nearest"}), Resizing({.height = 8, .width = 8}));
  CHECK_SAME_LAYER(Normalization({1}, {.invert = true}), Normalization({.axis = {1}, .invert = true}));
  CHECK_SAME_LAYER(MaxPooling2D(2, {2, 1}), MaxPooling2D({.pool_size = 2, .strides = {2, 1}}));
  CHECK_SAME_LAYER(Conv2D(32, 3, 2, {.name = "same"}), Conv2D({.filters = 32, .kernel_size = 3, .strides = 2}));
  CHECK_SAME_LAYER(SpatialPyramidPooling2D({1}, {.name = "average"}), SpatialPyramidPooling2D({.levels = {1}}));
  CHECK_ERROR(Conv2D(32, 3, {.kernel_size = 5}), "Conv2D", "argument 2", "twice");
  CHECK_ERROR(Conv2D(32), "Conv2D", "kernel_size is required");
}

TEST_CASE("a lone argument in braces is the options struct") {
  CHECK_SAME_LAYER(Dense({10}), Dense({.units = 10}));
  CHECK_SAME_LAYER(Dense{{10}}, Dense({.units = 10}));
  CHECK_SAME_LAYER(Dense({10, "relu"}), Dense({.units = 10, .activation = "relu"}));
  CHECK_SAME_LAYER(Conv2D({32, 3}), Conv2D({.filters = 32, .kernel_size = 3}));
  CHECK_SAME_LAYER(Conv2D({32, {3, 5}, 2, "same"}),
                   Conv2D({.filters = 32, .kernel_size = {3, 5}, .strides = 2, .padding = "same"}));
  CHECK_SAME_LAYER(Dropout({0.25}), Dropout({.rate = 0.25}));
  CHECK_SAME_LAYER(Activation({"relu"}), Activation({.activation = "relu"}));
  CHECK_SAME_LAYER(MaxPooling2D({3}), MaxPooling2D({.pool_size = 3}));
  CHECK_SAME_LAYER(MaxPooling2D({2, 3}), MaxPooling2D({.pool_size = 2, .strides = 3}));
  CHECK_SAME_LAYER(MaxPooling2D({{2, 3}}), MaxPooling2D({.pool_size = {2, 3}}));
  CHECK_SAME_LAYER(Reshape({{7, 7}}), Reshape({.target_shape = {7, 7}}));
  CHECK_SAME_LAYER(Reshape({{49}}), Reshape({.target_shape = {49}}));
  CHECK_SAME_LAYER(Rescaling({0.5, 1}), Rescaling({.scale = 0.5, .offset = 1}));
  CHECK_SAME_LAYER(Softmax({1}), Softmax({.axis = 1}));
  CHECK_EQ(Add({"sum"}).name(), "sum");
}

TEST_CASE("a copy of a built-in layer is the same layer") {
  struct Block {
    Dense dense{{4}};
  };
  static_assert(std::is_nothrow_move_constructible_v<Block> && std::is_copy_assignable_v<Block>);
  Block block;
  const std::vector<Block> copies(2, block);
  CHECK(copies[1].dense == block.dense);
  const Dense first = block.dense;
  block.dense = Dense(5);
  CHECK(copies[0].dense == first);
  CHECK(block.dense != first);
}
