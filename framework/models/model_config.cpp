#include "framework/models/model_config.hpp"

#include <tarn/fields.hpp>

#include <algorithm>
#include <set>

#include "framework/models/custom_model.hpp"
#include "framework/models/graph.hpp"
#include "framework/models/older_configs.hpp"
#include "framework/models/shared_layers.hpp"
#include "framework/models/weight_audit.hpp"
#include "layers/base/registry.hpp"
#include "layers/config/json_text.hpp"
#include "layers/config/names.hpp"
#include "layers/core/input_layer.hpp"

namespace tarn {
namespace {

bool describes_model(const Config& description) {
  const std::string class_name = class_name_in(description);
  return (class_name == "Sequential" || class_name == "Functional") && !describes_users_object(description);
}

std::optional<Layer> replacement_for(const Config& description, const LoadOptions& options) {
  const Config& name = description["config"]["name"];
  const auto found = name.is_string() ? options.replacements.find(name.as_string()) : options.replacements.end();
  return found == options.replacements.end() ? std::nullopt : std::optional(found->second);
}

/// Finds every class that tarn lacks before anything is built, so that one message can name them all.
class Survey {
 public:
  explicit Survey(const LoadOptions& options) : options_(options) {}

  void visit(const Config& description) {
    if (description["class_name"] == "Masking" || description["config"]["mask_zero"] == true) has_masks_ = true;
    if (const std::optional<Layer> replacement = replacement_for(description, options_)) {
      const bool dropped_masks = description["class_name"] == "Lambda" && description["config"]["mask"].is_null();
      if (dropped_masks && replacement->impl().mask_use() != MaskUse::dropped) mask_keepers_.push_back(*replacement);
      return;
    }
    if (count_ > most_layers) report_too_many_layers();  // The first is the model itself.
    ++count_;
    const Config& config = description["config"];
    if (describes_model(description)) {
      for (const Config& layer : in_context("key 'layers'", [&] { return config["layers"].items(); })) visit(layer);
      return;
    }
    if (!is_registered_layer(description)) note(description);
    // A user's class may mean anything by these keys.
    if (describes_users_object(description) && is_registered_layer(description)) return;
    for (const char* key : inner_layer_keys) {
      for (const Config& inner : config[key].is_list() ? config[key].items() : Config::Items{config[key]}) {
        if (inner["class_name"].is_string()) visit(inner);
      }
    }
  }

  void report() const {
    for (const Layer& layer : has_masks_ ? mask_keepers_ : Layers()) {
      warn(fmt::format("{} passes masks on, where the Lambda that it replaces dropped them", place_of(layer)));
    }
    if (missing_.empty()) return;
    fail(
        "unsupported layer{}: {}. In C++, a layer of your own loads after register_layer(){}",
        missing_.size() > 1 ? "s" : "", comma_separated(missing_),
        classes_.contains("Lambda")
            ? fmt::format(
                  R"(. A Lambda's code is never run, so give a layer that does the same: --replace '{}={{"class_name": "Rescaling", "config": {{"scale": 0.5}}}}', or in C++ LoadOptions::replacements)",
                  lambda_name_)
            : "");
  }

 private:
  void note(const Config& description) {
    const std::string class_name = class_name_in(description);
    if (!classes_.insert(class_name).second) return;
    const Config& name = description["config"]["name"];
    if (class_name == "Lambda" && name.is_string()) lambda_name_ = name.as_string();
    const std::string remark = describes_users_object(description)
                                   ? fmt::format(" (the model author's own class, to be registered as '{}')",
                                                 NamedConfig(description).users_name())
                                   : suggestion(class_name, registered_layers());
    missing_.push_back(class_name + (name.is_string() ? fmt::format(" '{}'", name.as_string()) : "") + remark);
  }

  const LoadOptions& options_;
  size_t count_ = 0;
  std::set<std::string> classes_;
  std::vector<std::string> missing_;
  std::string lambda_name_ = "NAME";
  bool has_masks_ = false;
  Layers mask_keepers_;  ///< Replacements that pass masks on, for a Lambda that did not.
};

/// Gives unnamed layers the names that Keras would in a fresh process, so that a config always loads alike.
Config::Items with_names(Config::Items layers) {
  std::set<std::string> taken;
  for (const Config& layer : layers) {
    if (layer["config"]["name"].is_string()) taken.insert(layer["config"]["name"].as_string());
  }
  std::map<std::string, int64_t> counts;
  for (Config& layer : layers) {
    Config config = layer["config"];
    if (!config["name"].is_null() || !(config.is_null() || config.is_object())) continue;
    const std::string stem = snake_case(without_package(class_name_in(layer)));
    std::string name = layer["name"].is_string() ? layer["name"].as_string() : stem;
    while (!taken.insert(name).second) name = fmt::format("{}_{}", stem, ++counts[stem]);
    config.set("name", name);
    layer.set("config", config);
  }
  return layers;
}

/// The batch shape that a Sequential without an InputLayer declares, or null.
Config declared_shape(const Config& description, const Config& first_layer) {
  const Config& first = first_layer["config"];
  if (first["input_shape"].is_list()) {
    Config::Items sizes = first["input_shape"].items();
    sizes.insert(sizes.begin(), Config());
    return Config::list(sizes);
  }
  if (first_layer["class_name"] == "Dense" && !first["input_dim"].is_null()) {
    return Config::list({Config(), first["input_dim"]});
  }
  for (const Config& shape : {first["batch_input_shape"], description["config"]["build_input_shape"],
                              description["build_config"]["input_shape"]}) {
    if (!shape.is_null()) return shape;
  }
  return {};
}

Layer build_layer(const Config& description, const LoadOptions& options);

Layers build_layers(const Config::Items& described, const LoadOptions& options) {
  const LoadOptions inner{.replacements = options.replacements};
  Layers layers;
  for (const Config& layer : described) layers.push_back(build_layer(layer, inner));
  return layers;
}

Layer with_sample_shape(const Layer& input, const Shape& shape) {
  return InputLayer({join({unknown}, shape), input_spec(input).dtype, input.name()});
}

Model build_functional(const Config& description, const std::string& name, const LoadOptions& options) {
  const Config& config = description["config"];
  Layers layers = build_layers(with_names(config["layers"].items()), options);
  const std::vector<std::string> names =
      options.input_shapes.empty() ? std::vector<std::string>() : input_names(config);
  if (options.input_shapes.size() != names.size()) {
    fail("{} input shapes were given, but the model has {} inputs", options.input_shapes.size(), names.size());
  }
  for (Layer& layer : layers) {
    const auto place = std::find_if(names.begin(), names.end(),
                                    [&](const std::string& listed) { return keras3_name(listed) == layer.name(); });
    if (place != names.end() && is_input_layer(layer)) {
      layer = with_sample_shape(layer, options.input_shapes[place - names.begin()]);
    }
  }
  return make_functional(read_graph(config, layers), name);
}

Model build_sequential(const Config& description, const std::string& name, const LoadOptions& options) {
  const std::vector<Shape>& input_shapes = options.input_shapes;
  if (input_shapes.size() > 1) fail("{} input shapes were given, but the model has one input", input_shapes.size());
  const Config::Items described = with_names(description["config"]["layers"].items());
  Layers layers = build_layers(described, options);
  if (!layers.empty() && !is_input_layer(layers[0])) {
    const Config declared = declared_shape(description, described[0]);
    Shape shape{unknown};
    if (!declared.is_null()) {
      in_context("the input shape", [&] { from_config(declared, shape); });
    } else if (is_model(layers[0]) && layers[0].built()) {
      shape = Model(layers[0]).input_specs()[0].shape;
    }
    if (shape.rank() > 1 || !declared.is_null() || !input_shapes.empty()) {
      layers.insert(layers.begin(), InputLayer({shape, layers[0].dtype(), layers[0].name() + "_input"}));
    }
  }
  if (!input_shapes.empty() && !layers.empty()) layers[0] = with_sample_shape(layers[0], input_shapes[0]);
  return Sequential(layers, name);
}

/// A frozen model's layers are frozen unless they say otherwise.
Config with_frozen_layers(Config description) {
  Config::Items layers = description["config"]["layers"].items();
  for (Config& layer : layers) {
    Config options = layer["config"];
    if (options.contains("trainable")) continue;
    options.set("trainable", false);
    layer.set("config", options);
  }
  Config config = description["config"];
  config.set("layers", Config::list(layers));
  description.set("config", config);
  return description;
}

/// Keras 2 trains nothing inside a frozen model, whatever a layer there says of itself.
void freeze_within_frozen_models(const Model& model) {
  for (const Layer& frozen : layers_within(model)) {
    if (!is_model(frozen) || frozen.trainable()) continue;
    for (const Layer& layer : layers_within(frozen)) {
      if (layer.trainable()) layer.impl().state().is_frozen_by_model = true;
    }
    frozen.set_trainable(false);
  }
}

Layer build_model(const Config& description, const LoadOptions& options) {
  Config keys = description["config"];
  CommonKeys common(keys);
  Fields fields(keys);
  fields.ignore({"layers", "build_input_shape", "input_layers", "output_layers"});
  fields.finish();
  const bool is_sequential = class_name_in(description) == "Sequential";
  const std::string name = common.name.empty() ? snake_case(class_name_in(description)) : common.name;
  const Config described = common.trainable ? description : with_frozen_layers(description);
  Model model = is_sequential ? build_sequential(described, name, options) : build_functional(described, name, options);
  // Only the model's own flag is set, since `apply_to` would also freeze the layers that say they are trainable.
  model.impl().state().trainable.set(common.trainable);
  common.trainable = true;
  common.apply_to(model);
  return model;
}

/// The shapes of `options` take the place of the saved ones.
void build_custom_model(const Layer& model, const Config& build_config, const LoadOptions& options) {
  in_context(place_of(model) + ": build_config", [&] {
    const Config& saved = build_config["inputs"];
    Specs inputs;
    for (const Shape& shape : options.input_shapes) inputs.push_back({join({unknown}, shape)});
    for (size_t i = 0; saved.is_list() && i < std::min(inputs.size(), saved.items().size()); ++i) {
      from_config(saved.items()[i]["dtype"], inputs[i].dtype);
    }
    if (!inputs.empty()) model.compute_output_specs(inputs);
    build_from_config(model, build_config);
  });
}

Layer build_layer(const Config& description, const LoadOptions& options) {
  if (const std::optional<Layer> replacement = replacement_for(description, options)) return *replacement;
  return SharedLayers::made_once(description, [&] {
    if (describes_model(description)) return build_model(description, options);
    Layer layer = layer_from_config(description);
    if (custom_model_of(layer) != nullptr) build_custom_model(layer, description["build_config"], options);
    return layer;
  });
}

}  // namespace

Config describe_layer(const Layer& layer) {
  Config description = serialize_layer(layer);
  if (custom_model_of(layer) != nullptr) description.set("build_config", describe_build(layer));
  if (is_builtin_model(layer)) {
    Config config = description["config"];
    config.erase("dtype");  // Keras's models take their type from their layers.
    description.set("config", config);
  }
  SharedLayers::mark(layer, description);
  return description;
}

Model model_from_config(const Config& saved, const LoadOptions& options, const std::string& keras_version) {
  WarningScope warnings;
  const auto [document, is_keras2] = in_keras3_form(saved, keras_version);
  if (!document["class_name"].is_string()) {
    fail("expected a Keras model, with a class_name and a config, got {}", shown(document));
  }
  if (!describes_model(document) && !is_registered_layer(document)) {
    fail(
        "the model's class_name is '{}'; expected Keras's Sequential or Functional, since a subclassed model's code is "
        "not in its file. In C++, a CustomModel loads after register_layer()",
        class_name_in(document));
  }
  Fields outer(document);
  outer.ignore({"class_name", "config", "module", "registered_name", "build_config", "compile_config", "keras_version",
                "backend"});
  outer.finish();
  Survey survey(options);
  survey.visit(document);
  survey.report();
  SharedLayers shared;
  const LoadOptions of_inner{.replacements = options.replacements};
  const InnerLayerForm form([&](const Config& inner) { return build_layer(inner, of_inner); }, describe_layer);
  Model model(build_layer(document, options));
  if (is_keras2) freeze_within_frozen_models(model);
  const Config& compile_config = document["compile_config"];
  in_context("compile_config", [&] { compile_from_config(model, compile_config); });
  for (const std::string& message : warn_of_dropped_masks(model)) warn(message);
  model.impl().state().warnings = warnings.messages;
  return model;
}

Layer replacement_from_config(const Config& description) {
  const InnerLayerForm form([](const Config& inner) { return build_layer(inner, {}); }, describe_layer);
  return build_layer(description, {});
}

Model model_from_json(std::string_view json, const LoadOptions& options) {
  return model_from_config(Config::parse(json), options);
}

std::string Model::to_json(int indent) const {
  SharedLayers shared(*this);
  const InnerLayerForm form(nullptr, describe_layer);
  Config description = describe_layer(*this);
  if (compile_options()) description.set("compile_config", describe_compile_settings(*this));
  return description.dump(indent);
}

}  // namespace tarn
