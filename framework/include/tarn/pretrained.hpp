#pragma once

// Starting from a model that someone else has trained. `load_model` also takes an ONNX file or a model hub's folder.

#include <tarn/model.hpp>

namespace tarn {

using NamedTensors = std::map<std::string, Tensor>;

/// What a .safetensors file holds.
struct Safetensors {
  NamedTensors tensors{};
  std::map<std::string, std::string> metadata{};
};

/// On the host. float16 and bfloat16 become float32, and int8 and int16 become int32.
Safetensors load_safetensors(const std::string& path);

struct SafetensorsOptions {
  /// "float16" or "bfloat16" stores every float tensor as that. A finite value that float16 cannot hold is an error.
  std::string float_type{};
};
void save_safetensors(const std::string& path, const Safetensors& contents, const SafetensorsOptions& options = {});

struct StateDictOptions {
  bool strict = true;          ///< Makes anything missing or unused an error, which changes no weight.
  bool skip_mismatch = false;  ///< Leaves a weight as it is if its entry has another shape, as a new head's does.
};

/// Each list holds names of the state dictionary.
struct StateDictReport {
  std::vector<std::string> missing{};
  std::vector<std::string> unused{};
  std::vector<std::string> skipped{};
};

/// Loads a PyTorch state dictionary, and converts its layouts. The layer "layer1.0.conv1", or "conv1" within nested
/// models "layer1" and "0", takes "layer1.0.conv1.weight" and "layer1.0.conv1.bias". An entry that is named by a path
/// of `named_weights` is taken as it is. docs/pretrained.md lists the layers.
StateDictReport load_state_dict(const Model& model, const NamedTensors& state, const StateDictOptions& options = {});

/// These have timm's layers, names and padding, and fresh weights. They take (batch, height, width, channels), and give
/// logits.
namespace applications {

struct Options {
  bool include_top = true;  ///< Without the head, a model gives its last feature map.
  Shape input_shape{224, 224, 3};
  int64_t classes = 1000;  ///< With 0, a model gives the features that the classifier would get.
  std::string name{};
};

Model ResNet18(const Options& options = {});
Model ResNet34(const Options& options = {});
Model ResNet50(const Options& options = {});
Model MobileNetV2(const Options& options = {});
Model MobileNetV3Small(const Options& options = {});
Model MobileNetV3Large(const Options& options = {});
Model EfficientNetB0(const Options& options = {});

}  // namespace applications

/// A model of the same layers, but for a fresh one of `units` in the place of the last that has weights, which must be
/// dense or a convolution. What follows that layer stays, such as a softmax. `FitOptions::freeze_epochs` trains it.
///
///     const Model model = with_new_head(load_model("resnet18"), 5);
Model with_new_head(const Model& model, int64_t units);

/// Grad-CAM (Selvaraju et al., 2017): where the last feature map speaks for a class, which is by default each sample's
/// likeliest. It is (batch, rows, columns) in the size of that map, with 1 at each sample's peak.
Tensor grad_cam(const Model& model, const Tensor& images, std::optional<int64_t> class_number = {});

}  // namespace tarn
