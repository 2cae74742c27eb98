// What tarn adds to the metadata of the files that it writes.
#pragma once

#include <tarn/config.hpp>
#include <tarn/dataset.hpp>

namespace tarn {

/// It rises whenever an older tarn would misread a newer file.
inline constexpr const char* format_version_key = "tarn_format_version";
inline constexpr int64_t format_version = 2;

/// Version 2 added the image options `interpolation` and `crop_share`. A file without them is still written as 1.
inline int64_t format_version_for(const DataFacts& facts) {
  const ImageOptions usual;
  const ImageOptions images = facts.images.value_or(usual);
  return images.interpolation == usual.interpolation && images.crop_share == usual.crop_share ? 1 : format_version;
}

inline constexpr const char* data_facts_key = "tarn_data";

inline Config to_config(const DataFacts& facts) {
  Config config =
      Config::object({{"class_names", to_config(facts.class_names)}, {"columns", to_config(facts.columns)}});
  if (const std::optional<ImageOptions>& images = facts.images) {
    Config described = Config::object({{"height", images->height},
                                       {"width", images->width},
                                       {"channels", images->channels},
                                       {"fit", images->fit},
                                       {"data_format", images->data_format.name()}});
    if (format_version_for(facts) > 1) {
      described.set("interpolation", images->interpolation);
      described.set("crop_share", images->crop_share);
    }
    config.set("images", described);
  }
  return config;
}

inline DataFacts data_facts_from(const Config& config) {
  DataFacts facts;
  if (config.contains("class_names")) from_config(config["class_names"], facts.class_names);
  if (config.contains("columns")) from_config(config["columns"], facts.columns);
  if (const Config& images = config["images"]; !images.is_null()) {
    facts.images = {images["height"].as_integer(), images["width"].as_integer(), images["channels"].as_integer(),
                    images["fit"].as_string(), images["data_format"].as_string()};
    if (images.contains("interpolation")) facts.images->interpolation = images["interpolation"].as_string();
    if (images.contains("crop_share")) facts.images->crop_share = images["crop_share"].as_number();
  }
  return facts;
}

}  // namespace tarn
