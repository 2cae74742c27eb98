#include "framework/formats/safetensors/hub_folder.hpp"

#include <tarn/layers.hpp>

#include "backends/support/files/files.hpp"
#include "framework/models/applications/architectures.hpp"
#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

struct HubConfig {
  std::string architecture;
  int64_t classes = 0;
  std::vector<std::string> class_names{};
  std::vector<double> mean{};
  std::vector<double> deviation{};
  ImageOptions images{};
};

ImageOptions hub_image_options(Fields& fields) {
  Shape size;
  std::string interpolation = "bicubic";
  std::string mode = "center";
  double share = 0.875;
  fields.required("input_size", size);
  fields("interpolation", interpolation);
  fields("crop_mode", mode);
  fields("crop_pct", share);
  if (size.rank() != 3) fail("input_size is {}; expected channels, height and width", size);
  const bool is_cubic = choice_of("interpolation", interpolation, {"bilinear", "bicubic"}) == 1;
  const bool keeps_ratio = choice_of("crop_mode", mode, {"squash", "center"}) == 1;
  return {size[1], size[2], size[0], keeps_ratio ? "crop" : "stretch", {}, is_cubic ? "bicubic" : "antialias", share};
}

HubConfig read_hub_config(const Config& document) {
  if (!document["architecture"].is_string()) {
    fail("there is no key 'architecture', so the model is not one of timm's; export it to ONNX, and open that file");
  }
  Fields top(document);
  HubConfig config{.architecture = document["architecture"].as_string()};
  top.unsupported("global_pool", "avg");
  top.unsupported("model_args", Config::object());
  Fields settings(document["pretrained_cfg"].is_object() ? document["pretrained_cfg"] : document);
  settings("num_classes", config.classes);
  top("num_classes", config.classes);
  if (document["label_names"].is_list()) top("label_names", config.class_names);
  settings("mean", config.mean);
  settings("std", config.deviation);
  config.images = hub_image_options(settings);
  if (std::ssize(config.mean) != config.images.channels || config.deviation.size() != config.mean.size()) {
    fail("mean and std need a number for each of {} channels", config.images.channels);
  }
  return config;
}

/// From pixels of 0 to 255.
Layer pixel_normalization(const HubConfig& config) {
  constexpr double white = 255;
  std::vector<double> mean;
  std::vector<double> variance;
  for (size_t i = 0; i < config.mean.size(); ++i) {
    mean.push_back(white * config.mean[i]);
    variance.push_back(white * config.deviation[i] * white * config.deviation[i]);
  }
  return Normalization({.mean = mean, .variance = variance, .name = "normalization"});
}

}  // namespace

Model load_hub_folder(const std::string& folder, const LoadOptions& options) {
  const std::string config_path = folder + "/config.json";
  const std::string weights_path = folder + "/model.safetensors";
  std::error_code error;
  if (!std::filesystem::exists(config_path, error) || !std::filesystem::exists(weights_path, error)) {
    fail(
        "a model's folder needs config.json and model.safetensors, as timm publishes them; pytorch_model.bin is a "
        "pickle, which is never read");
  }
  if (options.input_shapes.size() > 1)
    fail("{} input shapes were given, but the model has one input", options.input_shapes.size());
  HubConfig config = in_context(
      "config.json", [&] { return read_hub_config(Config::parse(read_start(config_path, most_config_bytes + 1))); });
  ImageOptions& images = config.images;
  const Shape shape =
      options.input_shapes.empty() ? Shape{images.height, images.width, images.channels} : options.input_shapes[0];
  Model model = applications::named(config.architecture, {.input_shape = shape, .classes = config.classes},
                                    pixel_normalization(config));
  load_state_dict(model, load_safetensors(weights_path).tensors);
  if (shape.is_known()) std::tie(images.height, images.width) = std::pair(shape[0], shape[1]);
  model.set_data_facts({config.class_names, images});
  return model;
}

}  // namespace tarn
