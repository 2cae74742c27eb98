// Older forms are recognised one feature at a time, because versions mix them freely.

#include "framework/models/older_configs.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "framework/models/keras2_nodes.hpp"
#include "framework/models/tf_operators.hpp"
#include "layers/base/registry.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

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
         (dialect.is_keras2 &&
          std::ranges::any_of(
              std::array{"Adaptive", "GroupQuery", "GroupedQuery", "MelSpec", "STFTSpec", "RMSNorm", "Pipeline",
                         "AutoContrast", "Solarization", "RandomColor", "RandomErasing", "RandomGauss", "RandomGray",
                         "RandomHue", "RandomInvert", "RandomPoster", "RandomSatur", "RandomSharp", "RandomShear"},
              starts));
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
const std::set<std::string> only_keras3_metrics{"auc",
                                                "precision",
                                                "recall",
                                                "root_mean_squared_error",
                                                "f1_score",
                                                "fbeta_score",
                                                "r2_score",
                                                "iou",
                                                "mean_iou",
                                                "binary_iou",
                                                "true_positives",
                                                "true_negatives",
                                                "false_positives",
                                                "false_negatives",
                                                "pearson_correlation",
                                                "concordance_correlation",
                                                "dice",
                                                "tversky",
                                                "ctc"};
const std::set<std::string> only_keras3_losses{"dice", "tversky", "ctc"};

Config with_users_metrics_marked(Config training) {
  for (const char* key : {"metrics", "weighted_metrics"}) {
    if (training.contains(key)) training.set(key, marked_as_users(training[key], only_keras3_metrics));
  }
  if (training.contains("loss")) training.set("loss", marked_as_users(training["loss"], only_keras3_losses));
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

void upgrade_activations(Config& config, const Dialect& dialect) {
  for (const char* key : {"activation", "recurrent_activation"}) {
    const Config activation = config[key];
    if (activation == "hard_sigmoid" || activation["config"] == "hard_sigmoid") {
      config.set(key, "tarn>hard_sigmoid_keras2");
    } else if (dialect.is_complete && activation.is_string()) {
      config.set(key, marked_as_users(activation, only_keras3_activations));
    }
  }
}

/// The cuDNN classes are the plain ones with today's defaults. The readers of weights know their layout by its shapes.
void upgrade_recurrent_layer(Config& layer, Config& config) {
  const Config class_name = layer["class_name"];
  if ((class_name == "CuDNNLSTM" || class_name == "CuDNNGRU") && !is_registered_layer(layer)) {
    layer.set("class_name", class_name == "CuDNNLSTM" ? "LSTM" : "GRU");
    layer.set(builtin_key, true);
  }
  // A GRU that Keras saved without this key is older than the option.
  const bool is_saved_gru = (class_name == "GRU" || class_name == "GRUCell") && config.contains("implementation");
  if (is_saved_gru && !config.contains("reset_after")) config.set("reset_after", false);
}

/// A layer or a model, with all the layers within it, in Keras 3's form.
Config upgraded(Config layer, const Dialect& dialect) {
  if (!layer.is_object()) return layer;
  Config config = layer["config"];
  if (layer["class_name"] == "Sequential" && config.is_list()) config = Config::object({{"layers", config}});
  if (!config.is_object()) return layer;
  if (dialect.is_complete) mark_origin(layer, dialect);
  if (config["name"].is_string()) config.set("name", keras3_name(config["name"].as_string()));
  if (dialect.is_keras2) {
    upgrade_activations(config, dialect);
    upgrade_recurrent_layer(layer, config);
  }
  for (const char* key : inner_layer_keys) {
    if (config[key]["class_name"].is_string()) config.set(key, upgraded(config[key], dialect));
  }
  if (config["cells"].is_list()) {
    Config::Items cells = config["cells"].items();
    for (Config& cell : cells) cell = upgraded(cell, dialect);
    config.set("cells", Config::list(std::move(cells)));
  }
  if (config["layers"].is_list()) {
    config = with_keras3_nodes(config);
    Config::Items layers = config["layers"].items();
    remove_slashes(layers);
    for (Config& inner : layers) inner = upgraded(inner, dialect);
    config.set("layers", Config::list(std::move(layers)));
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
  if (document.is_string()) {
    document = in_context("the JSON inside the JSON string", [&] { return Config::parse(document.as_string()); });
  }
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
