// Networks of inverted residual blocks: MobileNetV2 (Sandler et al., 2018), MobileNetV3 (Howard et al., 2019) and
// EfficientNet (Tan and Le, 2019).

#include <tarn/layers.hpp>

#include "backends/support/fail.hpp"
#include "framework/models/applications/architectures.hpp"

namespace tarn::applications {
namespace {

/// It widens its input, convolves each channel, perhaps gates the channels, and narrows them again.
struct InvertedBlock {
  int64_t wide;
  int64_t kernel;
  int64_t stride;
  int64_t filters;
  int64_t squeezed = 0;  ///< The channels within the gate; 0 for none.
};

struct MobileStage {
  std::string activation;
  std::vector<InvertedBlock> blocks;
};

struct MobileNet {
  int64_t stem;
  std::string activation;
  std::vector<MobileStage> stages;
  int64_t last_filters;
  /// MobileNetV3 has hard gates, and a layer of this size between its pooling and its classifier.
  int64_t hidden_units = 0;

  bool is_v3() const { return hidden_units > 0; }
};

Symbol squeezed_and_excited(const Symbol& x, const std::string& name, int64_t squeezed, const MobileNet& net) {
  Symbol gate = GlobalAveragePooling2D({.keepdims = true, .name = name + ".pool"})(x);
  gate = Conv2D(squeezed, 1, {.activation = net.is_v3() ? "relu" : "silu", .name = name + ".conv_reduce"})(gate);
  gate = Conv2D(x.shape()[-1], 1,
                {.activation = net.is_v3() ? "hard_sigmoid" : "sigmoid", .name = name + ".conv_expand"})(gate);
  return Multiply({.name = name})({x, gate});
}

Symbol inverted_residual(const Symbol& x, const std::string& name, const InvertedBlock& block,
                         const std::string& activation, const MobileNet& net) {
  int norms = 0;
  const auto step = [&](const Symbol& input, const char* conv, const ConvStep& options) {
    ++norms;
    return normalized_conv(input, name + conv, fmt::format("{}.bn{}", name, norms), options);
  };
  const bool widens = block.wide != x.shape()[-1];
  Symbol y = widens ? step(x, ".conv_pw", {block.wide, 1, 1, activation}) : x;
  y = step(y, ".conv_dw", {0, block.kernel, block.stride, activation});
  if (block.squeezed > 0) y = squeezed_and_excited(y, name + ".se", block.squeezed, net);
  y = step(y, widens ? ".conv_pwl" : ".conv_pw", {block.filters});
  return block.stride == 1 && x.shape()[-1] == block.filters ? Add({.name = name})({y, x}) : y;
}

Symbol mobile_net(const MobileNet& net, const Symbol& input, const Options& options) {
  Symbol x = normalized_conv(input, "conv_stem", "bn1", {net.stem, 3, 2, net.activation});
  for (size_t stage = 0; stage < net.stages.size(); ++stage) {
    const auto& [activation, blocks] = net.stages[stage];
    for (size_t block = 0; block < blocks.size(); ++block) {
      x = inverted_residual(x, fmt::format("blocks.{}.{}", stage, block), blocks[block], activation, net);
    }
  }
  const ConvStep last{net.last_filters, 1, 1, net.activation};
  const std::string last_stage = fmt::format("blocks.{}.0", net.stages.size());
  x = net.is_v3() ? normalized_conv(x, last_stage + ".conv", last_stage + ".bn1", last)
                  : normalized_conv(x, "conv_head", "bn2", last);
  if (!options.include_top) return x;
  x = GlobalAveragePooling2D({.keepdims = net.is_v3(), .name = "global_pool"})(x);
  if (net.is_v3()) {
    x = Flatten({.name = "flatten"})(
        Conv2D(net.hidden_units, 1, {.activation = net.activation, .name = "conv_head"})(x));
  }
  return classified(x, options, "classifier");
}

/// One row of the tables in the papers of MobileNetV2 and EfficientNet.
struct RepeatedBlock {
  int64_t expansion;
  int64_t filters;
  int64_t repeats;
  int64_t stride;
  int64_t kernel = 3;
};

MobileNet from_repeats(const std::string& activation, bool has_gates, const std::vector<RepeatedBlock>& rows) {
  constexpr int64_t squeeze_factor = 4;
  MobileNet net{.stem = 32, .activation = activation, .stages = {}, .last_filters = 1280};
  int64_t channels = net.stem;
  for (const RepeatedBlock& row : rows) {
    net.stages.push_back({activation, {}});
    for (int64_t i = 0; i < row.repeats; ++i) {
      net.stages.back().blocks.push_back({row.expansion * channels, row.kernel, i == 0 ? row.stride : 1, row.filters,
                                          has_gates ? channels / squeeze_factor : 0});
      channels = row.filters;
    }
  }
  return net;
}

}  // namespace

void add_mobile_nets(Architectures& table) {
  const MobileNet v2 = from_repeats(
      "relu6", false,
      {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}});
  const MobileNet b0 = from_repeats("silu", true,
                                    {{1, 16, 1, 1},
                                     {6, 24, 2, 2},
                                     {6, 40, 2, 2, 5},
                                     {6, 80, 3, 2},
                                     {6, 112, 3, 1, 5},
                                     {6, 192, 4, 2, 5},
                                     {6, 320, 1, 1}});
  const MobileNet v3_small{
      .stem = 16,
      .activation = "hard_swish",
      .stages = {{"relu", {{16, 3, 2, 16, 8}}},
                 {"relu", {{72, 3, 2, 24}, {88, 3, 1, 24}}},
                 {"hard_swish", {{96, 5, 2, 40, 24}, {240, 5, 1, 40, 64}, {240, 5, 1, 40, 64}}},
                 {"hard_swish", {{120, 5, 1, 48, 32}, {144, 5, 1, 48, 40}}},
                 {"hard_swish", {{288, 5, 2, 96, 72}, {576, 5, 1, 96, 144}, {576, 5, 1, 96, 144}}}},
      .last_filters = 576,
      .hidden_units = 1024};
  const MobileNet v3_large{
      .stem = 16,
      .activation = "hard_swish",
      .stages = {{"relu", {{16, 3, 1, 16}}},
                 {"relu", {{64, 3, 2, 24}, {72, 3, 1, 24}}},
                 {"relu", {{72, 5, 2, 40, 24}, {120, 5, 1, 40, 32}, {120, 5, 1, 40, 32}}},
                 {"hard_swish", {{240, 3, 2, 80}, {200, 3, 1, 80}, {184, 3, 1, 80}, {184, 3, 1, 80}}},
                 {"hard_swish", {{480, 3, 1, 112, 120}, {672, 3, 1, 112, 168}}},
                 {"hard_swish", {{672, 5, 2, 160, 168}, {960, 5, 1, 160, 240}, {960, 5, 1, 160, 240}}}},
      .last_filters = 960,
      .hidden_units = 1280};
  table["mobilenetv2_100"] = std::bind_front(mobile_net, v2);
  table["mobilenetv3_small_100"] = std::bind_front(mobile_net, v3_small);
  table["mobilenetv3_large_100"] = std::bind_front(mobile_net, v3_large);
  table["efficientnet_b0"] = std::bind_front(mobile_net, b0);
}

}  // namespace tarn::applications
