// What tarn adds to the metadata of the files that it writes.
#pragma once

#include <tarn/config.hpp>
#include <tarn/dataset.hpp>

namespace tarn {

/// It rises whenever an older tarn would misread a newer file.
inline constexpr const char* format_version_key = "tarn_format_version";
inline constexpr int64_t format_version = 1;

inline constexpr const char* data_facts_key = "tarn_data";

inline Config to_config(const DataFacts& facts) {
  Config config =
      Config::object({{"class_names", to_config(facts.class_names)}, {"columns", to_config(facts.columns)}});
  if (const std::optional<ImageOptions>& images = facts.images) {
    config.set("images", Config::object({{"height", images->height},
                                         {"width", images->width},
                                         {"channels", images->channels},
                                         {"fit", images->fit},
                                         {"data_format", images->data_format.name()}}));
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
  }
  return facts;
}

}  // namespace tarn
