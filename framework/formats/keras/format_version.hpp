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
  if (const std::optional<ImageOptions>& o = facts.images) {
    config.set("images", Config::object({{"height", o->height},
                                         {"width", o->width},
                                         {"channels", o->channels},
                                         {"fit", o->fit},
                                         {"data_format", o->data_format.name()}}));
  }
  return config;
}

inline DataFacts data_facts_from(const Config& config) {
  DataFacts facts;
  if (config.contains("class_names")) from_config(config["class_names"], facts.class_names);
  if (config.contains("columns")) from_config(config["columns"], facts.columns);
  if (const Config& o = config["images"]; !o.is_null()) {
    facts.images = {o["height"].as_integer(), o["width"].as_integer(), o["channels"].as_integer(), o["fit"].as_string(),
                    o["data_format"].as_string()};
  }
  return facts;
}

}  // namespace tarn
