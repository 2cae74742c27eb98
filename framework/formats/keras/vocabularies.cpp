// An asset lies where its layer's weights would, as in assets/layers/integer_lookup_1/vocabulary.txt.

#include "framework/formats/keras/vocabularies.hpp"

#include <sstream>

#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

/// One integer on each line.
Config integers_in(const std::string& text) {
  std::istringstream lines(text);
  lines.imbue(std::locale::classic());
  Config::Items integers;
  for (int64_t value = 0; lines >> value;) integers.emplace_back(value);
  if (!lines.eof()) fail("entry {} is no integer", integers.size() + 1);
  return Config::list(std::move(integers));
}

Config with_assets_at(Config layer, const std::string& folder, const ZipReader& archive) {
  Config config = layer["config"];
  const std::string asset = folder + "vocabulary.txt";
  if (layer["class_name"] == "IntegerLookup" && config["vocabulary"].is_null() && archive.has(asset)) {
    config.set("vocabulary", in_context(asset, [&] { return integers_in(archive.read(asset, most_config_bytes)); }));
  } else if (config["layer"].is_object()) {
    config.set("layer", with_assets_at(config["layer"], folder + "layer/", archive));
  } else if (config["layers"].is_list()) {
    std::map<std::string, int64_t> counts;
    Config::Items inner_layers = config["layers"].items();
    for (Config& inner : inner_layers) {
      if (!inner["class_name"].is_string() || describes_operation(inner)) continue;
      const std::string stem = snake_case(without_package(inner["class_name"].as_string()));
      const int64_t number = counts[stem]++;
      inner = with_assets_at(
          inner, fmt::format("{}layers/{}{}/", folder, stem, number == 0 ? "" : fmt::format("_{}", number)), archive);
    }
    config.set("layers", Config::list(std::move(inner_layers)));
  } else {
    return layer;
  }
  layer.set("config", config);
  return layer;
}

}  // namespace

Config with_vocabularies(const Config& model, const ZipReader& archive) {
  const bool has_assets =
      std::ranges::any_of(archive.names(), [](const std::string& name) { return name.starts_with("assets/"); });
  return has_assets ? with_assets_at(model, "assets/", archive) : model;
}

}  // namespace tarn
