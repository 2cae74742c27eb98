// ResNet (He et al., 2016), with a bottleneck's stride in its 3x3 convolution.

#include <tarn/layers.hpp>

#include "framework/models/applications/architectures.hpp"
#include "framework/models/applications/keras_padding.hpp"

namespace tarn::applications {
namespace {

Symbol residual_block(const Symbol& x, const std::string& name, int64_t width, int64_t stride, bool is_bottleneck) {
  constexpr int64_t expansion = 4;
  const std::vector<ConvStep> steps =
      is_bottleneck ? std::vector<ConvStep>{{width, 1, 1, "relu"}, {width, 3, stride, "relu"}, {expansion * width}}
                    : std::vector<ConvStep>{{width, 3, stride, "relu"}, {width, 3}};
  Symbol y = x;
  for (size_t i = 0; i < steps.size(); ++i) {
    y = normalized_conv(y, fmt::format("{}.conv{}", name, i + 1), fmt::format("{}.bn{}", name, i + 1), steps[i]);
  }
  const int64_t channels = steps.back().filters;
  const Symbol shortcut =
      stride == 1 && x.shape()[-1] == channels
          ? x
          : normalized_conv(x, name + ".downsample.0", name + ".downsample.1", {channels, 1, stride});
  return activated(Add({.name = name + ".add"})({y, shortcut}), "relu", name);
}

Symbol resnet(const std::vector<int>& depths, bool has_bottlenecks, const Symbol& input, const Options& options) {
  constexpr int64_t first_width = 64;
  Symbol x = normalized_conv(input, "conv1", "bn1", {first_width, 7, 2, "relu"});
  // No value behind a ReLU is below the padding's zeros.
  x = MaxPooling2D(3, 2, {.name = "maxpool"})(zero_padded(x, {{1, 1}, {1, 1}}, "maxpool_pad"));
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    for (int block = 0; block < depths[stage]; ++block) {
      const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      x = residual_block(x, fmt::format("layer{}.{}", stage + 1, block), first_width << stage, stride, has_bottlenecks);
    }
  }
  return options.include_top ? classified(GlobalAveragePooling2D({.name = "global_pool"})(x), options, "fc") : x;
}

}  // namespace

void add_resnets(Architectures& table) {
  table["resnet18"] = std::bind_front(resnet, std::vector{2, 2, 2, 2}, false);
  table["resnet34"] = std::bind_front(resnet, std::vector{3, 4, 6, 3}, false);
  table["resnet50"] = std::bind_front(resnet, std::vector{3, 4, 6, 3}, true);
}

}  // namespace tarn::applications
