// What the ready architectures share. Their layers have the names of timm's modules.
#pragma once

#include <tarn/pretrained.hpp>

namespace tarn::applications {

/// By timm's name, such as "resnet18". `front` comes between the input and the first convolution.
Model named(const std::string& architecture, const Options& options, const std::optional<Layer>& front = {});

/// A convolution with half its kernel of padding on each side.
struct ConvStep {
  int64_t filters = 0;  ///< 0 for a depthwise one.
  int64_t kernel = 1;
  int64_t stride = 1;
  std::string activation = "linear";
};

/// The convolution, batch normalization and the activation.
Symbol normalized_conv(const Symbol& x, const std::string& conv_name, const std::string& norm_name,
                       const ConvStep& step);
Symbol activated(const Symbol& x, const std::string& activation, const std::string& name);
/// The last layers, from features of (batch, channels).
Symbol classified(const Symbol& features, const Options& options, const std::string& name);

/// From the input to the output.
using Architecture = std::function<Symbol(const Symbol&, const Options&)>;
using Architectures = std::map<std::string, Architecture>;

void add_resnets(Architectures& table);
void add_mobile_nets(Architectures& table);

}  // namespace tarn::applications
