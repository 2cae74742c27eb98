#include "framework/models/applications/architectures.hpp"

#include <tarn/layers.hpp>

#include "framework/models/applications/keras_padding.hpp"

namespace tarn::applications {

Symbol activated(const Symbol& x, const std::string& activation, const std::string& name) {
  constexpr double relu6_top = 6;
  if (activation == "linear") return x;
  if (activation == "relu") return ReLU({.name = name})(x);
  if (activation == "relu6") return ReLU({.max_value = relu6_top, .name = name})(x);
  return Activation({.activation = activation, .name = name})(x);
}

Symbol normalized_conv(const Symbol& x, const std::string& conv_name, const std::string& norm_name,
                       const ConvStep& step) {
  // PyTorch's defaults. Its momentum of 0.1 is the share of the new statistics.
  constexpr double momentum = 0.9;
  constexpr double epsilon = 1e-5;
  const Margins half{step.kernel / 2, step.kernel / 2};
  const KerasPadding padded = step.stride == 1 || step.kernel == 1
                                  ? KerasPadding{x, step.kernel == 1 ? "valid" : "same"}
                                  : KerasPadding{zero_padded(x, {half, half}, conv_name + "_pad"), "valid"};
  const Layer conv =
      step.filters == 0
          ? Layer(DepthwiseConv2D(step.kernel, step.stride, padded.padding,
                                  {.use_bias = false, .depthwise_initializer = "he_normal", .name = conv_name}))
          : Layer(Conv2D(step.filters, step.kernel, step.stride, padded.padding,
                         {.use_bias = false, .kernel_initializer = "he_normal", .name = conv_name}));
  const Symbol y = BatchNormalization({.momentum = momentum, .epsilon = epsilon, .name = norm_name})(conv(padded.x));
  return activated(y, step.activation, norm_name + "_act");
}

Symbol classified(const Symbol& features, const Options& options, const std::string& name) {
  return options.classes == 0 ? features : Dense({.units = options.classes, .name = name})(features);
}

Model named(const std::string& architecture, const Options& options, const std::optional<Layer>& front) {
  Architectures table;
  add_resnets(table);
  add_mobile_nets(table);
  if (!table.contains(architecture)) {
    std::vector<std::string> names;
    for (const auto& entry : table) names.push_back(entry.first);
    fail("the architecture '{}' is not built in; tarn has {}. Export another to ONNX, and open that file", architecture,
         comma_separated(names));
  }
  const Symbol input = Input(options.input_shape, {.name = "image"});
  return {input, table[architecture](front ? (*front)(input) : input, options),
          options.name.empty() ? architecture : options.name};
}

Model ResNet18(const Options& options) { return named("resnet18", options); }
Model ResNet34(const Options& options) { return named("resnet34", options); }
Model ResNet50(const Options& options) { return named("resnet50", options); }
Model MobileNetV2(const Options& options) { return named("mobilenetv2_100", options); }
Model MobileNetV3Small(const Options& options) { return named("mobilenetv3_small_100", options); }
Model MobileNetV3Large(const Options& options) { return named("mobilenetv3_large_100", options); }
Model EfficientNetB0(const Options& options) { return named("efficientnet_b0", options); }

}  // namespace tarn::applications
