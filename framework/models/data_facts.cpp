#include "framework/models/data_facts.hpp"

#include "layers/config/names.hpp"

namespace tarn {
namespace {

/// In the order of TargetKind.
const std::vector<std::string> target_kind_names{"labels", "masks", "images"};

Config describe_images(const ImageOptions& images) {
  const ImageOptions usual;
  Config described = Config::object({{"height", images.height},
                                     {"width", images.width},
                                     {"channels", images.channels},
                                     {"fit", images.fit},
                                     {"data_format", images.data_format.name()}});
  if (images.interpolation != usual.interpolation) described.set("interpolation", images.interpolation);
  if (images.crop_share != usual.crop_share) described.set("crop_share", images.crop_share);
  if (images.depth != usual.depth) described.set("depth", images.depth);
  return described;
}

template <class Value>
void read_if_present(const Config& config, const char* key, Value& value) {
  if (!config[key].is_null()) in_context(key, [&] { from_config(config[key], value); });
}

ImageOptions images_from(const Config& config) {
  ImageOptions images{config["height"].as_integer(), config["width"].as_integer(), config["channels"].as_integer(),
                      config["fit"].as_string(), config["data_format"].as_string()};
  read_if_present(config, "interpolation", images.interpolation);
  read_if_present(config, "crop_share", images.crop_share);
  read_if_present(config, "depth", images.depth);
  return images;
}

Config describe_columns(const std::vector<ColumnFacts>& columns) {
  Config::Items items;
  for (const ColumnFacts& column : columns) {
    items.push_back(Config::object({{"categories", to_config(column.categories)},
                                    {"fill", to_config(column.fill)},
                                    {"mean", column.mean},
                                    {"deviation", column.deviation}}));
  }
  return Config::list(items);
}

ColumnFacts column_from(const Config& config) {
  ColumnFacts column{.mean = config["mean"].as_number(), .deviation = config["deviation"].as_number()};
  read_if_present(config, "categories", column.categories);
  read_if_present(config, "fill", column.fill);
  if (!(column.deviation > 0)) fail("a column's deviation must be positive, got {}", column.deviation);
  return column;
}

}  // namespace

Config to_config(const DataFacts& facts) {
  Config config =
      Config::object({{"class_names", to_config(facts.class_names)}, {"columns", to_config(facts.columns)}});
  if (facts.images) config.set("images", describe_images(*facts.images));
  if (!facts.column_facts.empty()) config.set("column_facts", describe_columns(facts.column_facts));
  if (facts.sounds) {
    config.set("sounds",
               Config::object({{"sample_rate", facts.sounds->sample_rate}, {"length", facts.sounds->length}}));
  }
  if (facts.targets != TargetKind::labels) config.set("targets", target_kind_names[static_cast<size_t>(facts.targets)]);
  if (!facts.label_columns.empty()) config.set("label_columns", to_config(facts.label_columns));
  if (facts.label_separator) config.set("label_separator", std::string(1, *facts.label_separator));
  if (!facts.label_values.empty()) config.set("label_values", to_config(facts.label_values));
  if (facts.ignore_label) config.set("ignore_label", *facts.ignore_label);
  if (facts.gives_numbers) config.set("gives_numbers", true);
  return config;
}

DataFacts data_facts_from(const Config& config) {
  DataFacts facts;
  read_if_present(config, "class_names", facts.class_names);
  read_if_present(config, "columns", facts.columns);
  read_if_present(config, "label_columns", facts.label_columns);
  read_if_present(config, "label_values", facts.label_values);
  read_if_present(config, "ignore_label", facts.ignore_label);
  read_if_present(config, "gives_numbers", facts.gives_numbers);
  if (const Config& images = config["images"]; !images.is_null()) facts.images = images_from(images);
  if (const Config& columns = config["column_facts"]; !columns.is_null()) {
    for (const Config& column : columns.items()) facts.column_facts.push_back(column_from(column));
  }
  if (const Config& sounds = config["sounds"]; !sounds.is_null()) {
    facts.sounds = SoundOptions{sounds["sample_rate"].as_integer(), sounds["length"].as_integer()};
  }
  if (const Config& targets = config["targets"]; !targets.is_null()) {
    facts.targets = static_cast<TargetKind>(choice_of("targets", targets.as_string(), target_kind_names));
  }
  if (const Config& separator = config["label_separator"]; !separator.is_null()) {
    facts.label_separator = separator.as_string()[0];
  }
  return facts;
}

DataFacts with_classes_of(const DataFacts& own, DataFacts of_file) {
  of_file.class_names = own.class_names;
  of_file.label_values = own.label_values;
  of_file.label_columns = own.label_columns;
  return of_file;
}

int64_t format_version_for(const DataFacts& facts) {
  DataFacts of_first_version{.class_names = facts.class_names, .columns = facts.columns};
  if (const std::optional<ImageOptions>& images = facts.images) {
    of_first_version.images =
        ImageOptions{images->height, images->width, images->channels, images->fit, images->data_format};
  }
  return to_config(facts) == to_config(of_first_version) ? 1 : format_version;
}

}  // namespace tarn
