// Older forms are recognised one feature at a time, because versions mix them freely.

#include "framework/models/older_configs.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "framework/models/model_config.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

bool is_reference(const Config& value) {
  return value.is_list() && value.items().size() >= 3 && value.items()[0].is_string() &&
         value.items()[1].is_integer() && value.items()[2].is_integer();
}

const Config& layers_in(const Config& model) {
  return model["config"].is_list() ? model["config"] : model["config"]["layers"];
}

/// Whether a layer, at any depth, has one of `keys`.
bool any_layer_has(const Config& model, std::initializer_list<std::string_view> keys) {
  if (!layers_in(model).is_list()) return false;
  return std::any_of(layers_in(model).items().begin(), layers_in(model).items().end(), [&](const Config& layer) {
    return any_layer_has(layer, keys) ||
           std::any_of(keys.begin(), keys.end(), [&](auto key) { return layer["config"].contains(key); });
  });
}

/// A TensorFlow function as a Keras 3 operator: its class, its tensor keywords in order, and its options renamed.
struct Translation {
  const char* class_name;
  std::vector<std::string> operands{};
  std::map<std::string, std::string> options{};
};

const std::map<std::string, Translation>& translations() {
  static const std::map<std::string, Translation> all = [] {
    std::map<std::string, Translation> table{
        {"bias_add", {"Add", {"bias"}}},
        {"getitem", {"GetItem", {"slice_spec"}}},
        {"matmul", {"Matmul", {"b"}}},
        {"cast", {"Cast", {}, {{"dtype", "dtype"}}}},
        {"clip_by_value", {"Clip", {}, {{"clip_value_min", "x_min"}, {"clip_value_max", "x_max"}}}},
        {"reshape", {"Reshape", {}, {{"shape", "newshape"}}}},
        {"transpose", {"Transpose", {}, {{"perm", "axes"}}}},
        {"leaky_relu", {"LeakyRelu", {}, {{"alpha", "negative_slope"}}}},
        {"gelu", {"Gelu", {}, {{"approximate", "approximate"}}}}};
    using Names = std::initializer_list<std::pair<const char*, const char*>>;
    for (const auto& [name, op] : Names{{"add", "Add"},
                                        {"subtract", "Subtract"},
                                        {"multiply", "Multiply"},
                                        {"truediv", "TrueDivide"},
                                        {"divide", "TrueDivide"},
                                        {"floordiv", "FloorDivide"},
                                        {"floormod", "Mod"},
                                        {"pow", "Power"},
                                        {"maximum", "Maximum"},
                                        {"minimum", "Minimum"},
                                        {"greater", "Greater"},
                                        {"less", "Less"}}) {
      table.insert({name, {op, {"y"}}});
    }
    for (const auto& [name, op] : Names{{"abs", "Absolute"},
                                        {"negative", "Negative"},
                                        {"exp", "Exp"},
                                        {"log", "Log"},
                                        {"sqrt", "Sqrt"},
                                        {"square", "Square"},
                                        {"tanh", "Tanh"},
                                        {"sin", "Sin"},
                                        {"cos", "Cos"},
                                        {"relu", "Relu"},
                                        {"relu6", "Relu6"},
                                        {"sigmoid", "Sigmoid"},
                                        {"silu", "Silu"},
                                        {"softplus", "Softplus"},
                                        {"stop_gradient", "StopGradient"}}) {
      table.insert({name, {op}});
    }
    for (const auto& [name, op] : Names{{"reduce_sum", "Sum"},
                                        {"reduce_mean", "Mean"},
                                        {"reduce_max", "Max"},
                                        {"reduce_min", "Min"},
                                        {"reduce_prod", "Prod"},
                                        {"concat", "Concatenate"},
                                        {"stack", "Stack"},
                                        {"expand_dims", "ExpandDims"},
                                        {"squeeze", "Squeeze"},
                                        {"softmax", "Softmax"}}) {
      table.insert({name, {op, {}, {{"axis", "axis"}, {"keepdims", "keepdims"}}}});
    }
    return table;
  }();
  return all;
}

Config as_index(const Config& spec) {
  if (spec.contains("start")) return Config::object({{"class_name", "__slice__"}, {"config", spec}});
  if (spec["class_name"] == "__ellipsis__")
    return Config::object({{"class_name", "__ellipsis__"}, {"config", Config::object()}});
  if (!spec.is_list()) return spec;
  Config::Items parts;
  for (const Config& part : spec.items()) parts.push_back(as_index(part));
  return Config::list(parts);
}

/// The last part of a function's name. It is empty in other namespaces, where "image.transpose" is another function.
std::string core_function(std::string function) {
  constexpr std::string_view old_api = "compat.v1.";
  if (function.starts_with(old_api)) function.erase(0, old_api.size());
  for (const std::string_view space : {"math.", "nn.", "linalg.", "dtypes.", "__operators__."}) {
    if (function.starts_with(space)) return function.substr(space.size());
  }
  return function.find('.') == std::string::npos ? function : "";
}

/// A TFOpLambda, whose one call is in Keras 3's form already. What has no translation is named for its function.
Config as_operator(const Config& layer) {
  const std::string function = layer["config"]["function"].as_string();
  const auto found = translations().find(core_function(function));
  const Config& nodes = layer["inbound_nodes"];
  Config result = layer;
  result.set("class_name", fmt::format("{}({})", layer["class_name"].as_string(), function));
  if (found == translations().end() || !nodes.is_list() || nodes.items().size() != 1) return result;

  const Translation& translation = found->second;
  Config::Items operands = nodes.items()[0]["args"].items();
  Config keywords = nodes.items()[0]["kwargs"];
  Config options = Config::object({{"name", layer["config"]["name"]}});
  if (function.ends_with("gelu")) options.set("approximate", false);
  for (const std::string& key : translation.operands) {
    operands.push_back(as_index(keywords[key]));
    keywords.erase(key);
  }
  for (const auto& [key, value] : keywords.members()) {
    if (value.is_null() || key == "name" || (key == "data_format" && value == "NHWC")) continue;
    if (translation.options.contains(key)) {
      options.set(translation.options.at(key), value);
    } else if (value != false) {
      fail("layer '{}' (TFOpLambda): the argument {}={} of {} is not supported", options["name"].as_string(), key,
           shown(value), function);
    }
  }
  result.set("module", "keras.src.ops");
  result.set("class_name", translation.class_name);
  result.set("config", options);
  result.erase("registered_name");
  result.set("inbound_nodes", Config::list({Config::object({{"args", Config::list(operands)}})}));
  return result;
}

/// Rewrites the connections of one Functional config from lists to Keras 3's nodes.
class Rewiring {
 public:
  explicit Rewiring(const Config& config) {
    for (const Config& layer : config["layers"].items()) {
      const Config& nodes = layer["inbound_nodes"];
      is_needed_ = is_needed_ || (nodes.is_list() && !nodes.items().empty() && is_keras2_node(nodes.items()[0]));
      if (layer["name"].is_string() && layer["config"].contains("input_layers"))
        functional_.push_back(layer["name"].as_string());
      note_references(nodes);
    }
    note_references(config["output_layers"]);
  }

  bool is_needed() const { return is_needed_; }

  Config nodes(const Config& lists) const {
    Config::Items converted;
    for (const Config& call : lists.items()) {
      // Each reference carries the call's keywords. A TFOpLambda's call is one bare reference.
      const Config* first = &call;
      while (!is_reference(*first) && !is_constant(*first) &&
             (first->is_list() ? !first->items().empty() : first->is_object() && !first->members().empty())) {
        first = first->is_list() ? first->items().data() : &first->members()[0].second;
      }
      const Config keywords =
          first->is_list() && first->items().size() > 3 ? tensors(first->items()[3]) : Config::object();
      converted.push_back(
          Config::object({{"args", Config::list({tensors(call)})}, {"kwargs", keywords}, {fixed_mode_key, true}}));
    }
    return Config::list(converted);
  }

  Config ends(const Config& structure) const {
    return mapped(structure, [&](const Config::Items& reference) {
      const bool is_functional =
          std::find(functional_.begin(), functional_.end(), reference[0].as_string()) != functional_.end();
      return triple(reference, is_functional ? 1 : 0);
    });
  }

 private:
  /// A list of references, or a dict of them where a layer was called on a dict.
  static bool is_keras2_node(const Config& node) {
    if (!node.is_object()) return node.is_list();
    return !node.members().empty() && (!node["args"].is_list() || is_reference(node["args"])) &&
           !node["kwargs"].is_object();
  }

  static bool is_constant(const Config& value) {
    return value.is_list() && value.items().size() >= 3 && value.items()[0] == "_CONSTANT_VALUE";
  }

  template <class Change>
  static Config mapped(const Config& value, const Change& change) {
    if (is_constant(value)) return value.items()[2];
    if (is_reference(value)) return change(value.items());
    Config::Items items;
    Config::Members members;
    for (const Config& item : value.is_list() ? value.items() : items) items.push_back(mapped(item, change));
    if (value.is_list()) return Config::list(items);
    if (!value.is_object()) return value;
    for (const auto& [key, member] : value.members()) members.emplace_back(key, mapped(member, change));
    return Config::object(members);
  }

  /// Keras 2 counts a nested model's calls from 1 or from 0, depending on how it was built. Its first call is always
  /// used, so the lowest number that refers to it tells which.
  void note_references(const Config& value) {
    if (is_reference(value)) {
      const int64_t number = value.items()[1].as_integer();
      int64_t& lowest = first_numbers_.try_emplace(value.items()[0].as_string(), number).first->second;
      lowest = std::min(lowest, number);
    }
    if (value.is_list())
      std::for_each(value.items().begin(), value.items().end(), [&](const Config& item) { note_references(item); });
    if (value.is_object())
      std::for_each(value.members().begin(), value.members().end(), [&](const auto& m) { note_references(m.second); });
  }

  Config triple(const Config::Items& reference, int64_t first_number) const {
    const auto lowest = first_numbers_.find(reference[0].as_string());
    const int64_t offset = lowest != first_numbers_.end() && lowest->second == 1 ? 1 : 0;
    return Config::list({reference[0], reference[1].as_integer() - offset + first_number, reference[2]});
  }

  Config tensors(const Config& value) const {
    return mapped(value, [&](const Config::Items& reference) {
      return Config::object(
          {{"class_name", "__keras_tensor__"}, {"config", Config::object({{"keras_history", triple(reference, 0)}})}});
    });
  }

  bool is_needed_ = false;
  std::vector<std::string> functional_;
  std::unordered_map<std::string, int64_t> first_numbers_;
};

/// What is known about the program that wrote a document.
struct Dialect {
  bool is_keras2 = false;
  /// Keras wrote it, into an HDF5 file or for TensorFlow.js, so that no layer's config is incomplete.
  bool is_complete = false;
};

/// The legacy format names no modules, so the operator Add differs from the layer only in lacking a layer's keys.
bool is_unmarked_operator(const Config& layer) {
  const Config& config = layer["config"];
  const bool has_layers_dtype = !config["dtype"].is_null() && layer["class_name"] != "Cast";
  return layer["inbound_nodes"].is_list() && !layer["inbound_nodes"].items().empty() && !config.contains("trainable") &&
         !has_layers_dtype && !config.contains("layers");
}

/// Whether Keras lacks a class that tarn has. In a file that Keras wrote, such a class is the author's own.
bool is_absent_from_keras(const std::string& class_name, const Dialect& dialect) {
  const auto starts = [&](const char* prefix) { return class_name.starts_with(prefix); };
  return std::ranges::any_of(
             std::array{"MinPool", "LPPool", "FractionalMaxPool", "SpatialPyramidPool", "MaxUnpool", "Unfold", "Fold"},
             starts) ||
         (dialect.is_keras2 && std::ranges::any_of(std::array{"Adaptive", "GroupQuery", "GroupedQuery"}, starts));
}

/// `value` with the prefix of a user's object on each string in it that is one of `names`.
Config marked_as_users(const Config& value, const std::set<std::string>& names) {
  if (value.is_string()) return names.contains(value.as_string()) ? Config("Custom>" + value.as_string()) : value;
  if (value.is_list()) {
    Config::Items items;
    for (const Config& item : value.items()) items.push_back(marked_as_users(item, names));
    return Config::list(std::move(items));
  }
  if (!value.is_object() || value.contains("class_name")) return value;
  Config::Members by_output = value.members();
  for (auto& member : by_output) member.second = marked_as_users(member.second, names);
  return Config::object(std::move(by_output));
}

/// Keras 2 saves any function as its bare name. These are names that only Keras 3 has, so a function is the author's.
const std::set<std::string> only_keras3_activations{"celu",       "glu",         "hard_shrink",   "hard_silu",
                                                    "hard_swish", "hard_tanh",   "soft_shrink",   "sparse_plus",
                                                    "squareplus", "tanh_shrink", "sparse_sigmoid"};
const std::set<std::string> only_keras3_metrics{"auc", "precision", "recall", "root_mean_squared_error"};

Config with_users_metrics_marked(Config training) {
  for (const char* key : {"metrics", "weighted_metrics"}) {
    if (training.contains(key)) training.set(key, marked_as_users(training[key], only_keras3_metrics));
  }
  return training;
}

/// Says where a class comes from, for a layer of a complete config that does not.
void mark_origin(Config& layer, const Dialect& dialect) {
  if (layer.contains("module") || !layer["class_name"].is_string()) return;
  if (!dialect.is_keras2 && is_unmarked_operator(layer)) {
    layer.set("module", "keras.src.ops");
  } else if (is_absent_from_keras(layer["class_name"].as_string(), dialect)) {
    layer.set("registered_name", Config(layer["class_name"]));
  }
}

/// Replaces the slashes in the names of one model's layers, and numbers a name that another layer has already. The name
/// beside a layer's config, which the graph refers to, stays as it is.
void remove_slashes(Config::Items& layers) {
  std::set<std::string> taken;
  for (const Config& layer : layers) {
    if (layer["config"]["name"].is_string()) taken.insert(layer["config"]["name"].as_string());
  }
  for (Config& layer : layers) {
    Config config = layer["config"];
    if (!config["name"].is_string() || config["name"].as_string().find('/') == std::string::npos) continue;
    const std::string stem = keras3_name(config["name"].as_string());
    std::string name = stem;
    for (int number = 1; !taken.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
    config.set("name", name);
    layer.set("config", config);
  }
}

/// A subclass that wires layers together in its constructor saves the same keys as a Functional model.
void read_as_functional(Config& model) {
  const Config class_name = model["class_name"];
  const bool is_keras_own = class_name == "Functional" || class_name == "Model" || class_name == "Sequential";
  if (class_name.is_string() && (!is_keras_own || describes_users_object(model))) {
    warn(fmt::format("the class {} is read as a Functional model; a call or train_step of its own is not in the file",
                     class_name.as_string()));
  }
  model.set("class_name", "Functional");
  model.erase("module");
  model.erase("registered_name");
}

Config upgraded(Config layer, const Dialect& dialect) {
  if (!layer.is_object()) return layer;
  Config config = layer["config"];
  if (layer["class_name"] == "Sequential" && config.is_list()) config = Config::object({{"layers", config}});
  if (!config.is_object()) return layer;
  if (dialect.is_complete) mark_origin(layer, dialect);
  if (config["name"].is_string()) config.set("name", keras3_name(config["name"].as_string()));
  const Config activation = config["activation"];
  if (dialect.is_keras2 && (activation == "hard_sigmoid" || activation["config"] == "hard_sigmoid")) {
    config.set("activation", "tarn>hard_sigmoid_keras2");
  } else if (dialect.is_keras2 && dialect.is_complete && activation.is_string()) {
    config.set("activation", marked_as_users(activation, only_keras3_activations));
  }
  if (config["layers"].is_list()) {
    const Rewiring rewiring(config);
    Config::Items layers = config["layers"].items();
    remove_slashes(layers);
    for (Config& inner : layers) {
      if (rewiring.is_needed() && inner["inbound_nodes"].is_list())
        inner.set("inbound_nodes", rewiring.nodes(inner["inbound_nodes"]));
      inner = upgraded(inner, dialect);
    }
    config.set("layers", Config::list(std::move(layers)));
    if (rewiring.is_needed()) config.set("output_layers", rewiring.ends(config["output_layers"]));
    if (config.contains("input_layers")) read_as_functional(layer);
  }
  layer.set("config", config);
  return layer["class_name"] == "TFOpLambda" || layer["class_name"] == "SlicingOpLambda" ? as_operator(layer) : layer;
}

}  // namespace

std::string keras3_name(std::string name) {
  std::replace(name.begin(), name.end(), '/', '_');
  return name;
}

UpgradedModel in_keras3_form(Config document, std::string version) {
  if (document.is_string())
    document = at_place("the JSON inside the JSON string", [&] { return Config::parse(document.as_string()); });
  const bool is_wrapped = document.contains("modelTopology") || document.contains("model_config");
  Config training;
  for (const char* wrapper : {"modelTopology", "model_config", ""}) {
    if (document["keras_version"].is_string()) version = document["keras_version"].as_string();
    if (document.contains("training_config")) training = document["training_config"];
    if (document.contains(wrapper)) document = Config(document[wrapper]);
  }
  const bool is_keras0 = !document.contains("class_name") && document.contains("name") &&
                         (document.contains("layers") || document.contains("nodes"));
  if (version.starts_with("1.") || is_keras0 ||
      any_layer_has(document, {"nb_filter", "border_mode", "W_regularizer", "pool_length"})) {
    fail("this is a Keras 1 file{}, which tarn does not read; load it in Keras 2.2 and save it again",
         version.empty() ? "" : " (" + version + ")");
  }
  // What model.get_config() gives has no class around it.
  if (!document.contains("class_name") && document["layers"].is_list()) {
    document = Config::object({{"class_name", "Sequential"}, {"config", document}});
  }
  const bool is_keras2 = version.empty() ? any_layer_has(document, {"batch_input_shape"}) : !version.starts_with("3.");
  const Dialect dialect{is_keras2, is_wrapped && !version.empty()};
  if (dialect.is_keras2 && dialect.is_complete) training = with_users_metrics_marked(training);
  if (!training.is_null() && document.is_object()) document.set("compile_config", training);
  if (document.is_object()) document.erase("training_config");
  return {upgraded(document, dialect), is_keras2};
}

}  // namespace tarn
