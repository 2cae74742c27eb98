#include "framework/training/keras3_settings.hpp"

#include <map>
#include <set>
#include "framework/training/rules.hpp"

namespace tarn {
namespace {

/// Keras saves a function under the name of its definition, never under an alias such as "mse".
bool is_keras_function(const std::string& name) {
  static const std::set<std::string> functions{"binary_accuracy",
                                               "binary_crossentropy",
                                               "binary_focal_crossentropy",
                                               "categorical_accuracy",
                                               "categorical_crossentropy",
                                               "categorical_focal_crossentropy",
                                               "categorical_generalized_cross_entropy",
                                               "categorical_hinge",
                                               "circle",
                                               "concordance_correlation",
                                               "cosine_proximity",
                                               "cosine_similarity",
                                               "ctc",
                                               "dice",
                                               "hinge",
                                               "huber",
                                               "kl_divergence",
                                               "kullback_leibler_divergence",
                                               "log_cosh",
                                               "logcosh",
                                               "mean_absolute_error",
                                               "mean_absolute_percentage_error",
                                               "mean_squared_error",
                                               "mean_squared_logarithmic_error",
                                               "pearson_correlation",
                                               "poisson",
                                               "sparse_categorical_accuracy",
                                               "sparse_categorical_crossentropy",
                                               "sparse_top_k_categorical_accuracy",
                                               "squared_hinge",
                                               "top_k_categorical_accuracy",
                                               "tversky"};
  return functions.contains(name);
}

/// Keras 3's name for a function, where Keras 2 or tarn takes others too.
std::string keras3_function_name(const std::string& name) {
  static const std::map<std::string, std::string> renamed{
      {"cosine", "cosine_similarity"}, {"cosine_proximity", "cosine_similarity"},        {"huber_loss", "huber"},
      {"kld", "kl_divergence"},        {"kullback_leibler_divergence", "kl_divergence"}, {"logcosh", "log_cosh"}};
  const auto found = renamed.find(snake_case(name));
  return found == renamed.end() ? name : found->second;
}

/// The class that a hand-written config means by "auc" or "top_k_categorical_accuracy".
std::string keras3_class_name(const std::string& name) {
  static const std::map<std::string, std::string> short_forms{{"acc", "Accuracy"},
                                                              {"auc", "AUC"},
                                                              {"bce", "BinaryCrossentropy"},
                                                              {"huber_loss", "Huber"},
                                                              {"mae", "MeanAbsoluteError"},
                                                              {"mse", "MeanSquaredError"},
                                                              {"kl_divergence", "KLDivergence"},
                                                              {"mape", "MeanAbsolutePercentageError"},
                                                              {"msle", "MeanSquaredLogarithmicError"},
                                                              {"ctc", "CTC"},
                                                              {"fbeta_score", "FBetaScore"},
                                                              {"iou", "IoU"},
                                                              {"mean_iou", "MeanIoU"},
                                                              {"binary_iou", "BinaryIoU"}};
  if (const auto found = short_forms.find(snake_case(name)); found != short_forms.end()) return found->second;
  std::string class_name;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = (i == 0 || name[i - 1] == '_') && name[i] >= 'a' && name[i] <= 'z';
    if (name[i] != '_') class_name += starts_word ? static_cast<char>(name[i] - 'a' + 'A') : name[i];
  }
  return class_name;
}

bool describes_class(const Config& config) {
  return config["class_name"].is_string() && config["class_name"] != "function";
}

/// The options of a loss or metric without Keras 2's automatic reduction, and with a wrapped function as an object.
Config keras3_options(const Config& config) {
  Config options = config["config"].is_object() ? config["config"] : Config::object();
  if (options["reduction"] == "auto") options.erase("reduction");
  if (options["fn"].is_string()) {
    const std::string name = options["fn"].as_string();
    options.set("fn", keras_function(is_keras_function(name) ? keras3_function_name(name) : name));
  }
  return options;
}

/// Keras 3 takes an object for a class only if it names a module. Without one, a class may be Keras's or the user's,
/// and the registered name lets Keras look among the custom objects first.
Config in_module(const char* module, const Config& config, const std::string& class_name, const Config& options) {
  Config object = keras_object(module, class_name, options);
  if (!config.contains("module")) object.set("registered_name", class_name);
  if (config.contains(builtin_key)) object.set(builtin_key, true);
  return object;
}

/// A class of the user's, from a legacy file or not.
Config as_users_class(const Config& config) {
  if (config.contains("module")) return config;
  Config object = config;
  object.set("module", nullptr);
  object.set("class_name", without_package(config["class_name"].as_string()));
  if (!config["registered_name"].is_string()) object.set("registered_name", config["class_name"]);
  return object;
}

}  // namespace

NamedConfig named_loss_or_metric(const Config& config) {
  NamedConfig named(config);
  if (!named.is_users && (named.name == "LossFunctionWrapper" || named.name == "MeanMetricWrapper")) {
    const Config options = named.options;
    named = NamedConfig(options["fn"]);
    // Keras 2 names the function with a bare string. Keras 3 may wrap an object, which has options of its own.
    named.is_function = named.is_function || options["fn"].is_string();
    for (const auto& [key, value] : options.members()) {
      if (key != "fn") named.options.set(key, value);
    }
  }
  named.is_users = named.is_users || (named.is_function && !is_keras_function(named.name));
  return named;
}

Config keras3_optimizer(const Config& config) {
  if (!describes_class(config) || !config["config"].is_object()) return config;
  Config options = config["config"];
  const std::string& saved_name = config["class_name"].as_string();
  const std::string class_name = without_package(saved_name);
  // tf.keras 2.9 to 2.12 registers its own optimizers as if they were a user's, and only they have these keys.
  const bool is_keras2_own = !config.contains("module") && saved_name.starts_with("Custom>") &&
                             (options.contains("jit_compile") || options.contains("is_legacy_optimizer"));
  if (!is_keras2_own && describes_users_object(config)) return as_users_class(config);
  // Loss scaling only serves float16, which tarn computes in float32.
  if (options.contains("inner_optimizer")) return keras3_optimizer(options["inner_optimizer"]);

  if (options.contains("lr") && !options.contains("learning_rate")) {
    options.set("learning_rate", Config(options["lr"]));
    options.erase("lr");
  }
  // Nadam's decay is that of its momentum, which Keras 3 fixes at Keras 2's default.
  const Config decay = class_name == "Nadam" ? Config(0) : options["decay"];
  if (decay.is_number() && decay != 0 && options["learning_rate"].is_number()) {
    const Config schedule = Config::object(
        {{"initial_learning_rate", options["learning_rate"]}, {"decay_steps", 1}, {"decay_rate", decay}});
    options.set("learning_rate", keras_object("keras.optimizers.schedules", "InverseTimeDecay", schedule));
    options.erase("decay");
  } else if (const Config rate = options["learning_rate"]; describes_class(rate) && !rate.contains("module")) {
    options.set("learning_rate",
                describes_users_object(rate)
                    ? as_users_class(rate)
                    : in_module("keras.optimizers.schedules", rate, rate["class_name"].as_string(), rate["config"]));
  }
  if (decay == 0) options.erase("decay");
  if (options["epsilon"].is_null()) options.erase("epsilon");
  for (const char* key : {"jit_compile", "is_legacy_optimizer", "schedule_decay"}) options.erase(key);
  return in_module("keras.optimizers", config, class_name, options);
}

Config keras3_loss(const Config& config) {
  if (config.is_string() && describes_users_object(config)) return keras_function(config.as_string());
  if (config.is_string() && is_registered_loss(config.as_string())) return config;
  if (config.is_string()) return keras3_function_name(config.as_string());
  if (!describes_class(config)) return config;
  if (describes_users_object(config)) return as_users_class(config);
  const std::string& class_name = config["class_name"].as_string();
  return in_module(class_name == "LossFunctionWrapper" ? "keras.src.losses.losses" : "keras.losses", config, class_name,
                   keras3_options(config));
}

Config keras3_metric(const Config& config) {
  // Keras has no metric for these losses, but takes the function.
  static const std::set<std::string> only_losses{
      "huber", "log_cosh", "dice", "tversky", "ctc", "binary_focal_crossentropy", "categorical_focal_crossentropy"};
  if (config.is_string()) {
    if (describes_users_object(config)) return keras_function(config.as_string());
    if (is_registered_loss(config.as_string())) return config;
    const std::string name = keras3_function_name(config.as_string());
    // Keras looks these up under other spellings, or not at all.
    if (name == "binary_iou" || name == "fbeta_score")
      return keras_object("keras.metrics", keras3_class_name(name), Config::object({{"name", name}}));
    return only_losses.contains(snake_case(name)) ? keras_function(snake_case(name)) : Config(name);
  }
  if (!describes_class(config)) return config;
  if (describes_users_object(config)) return as_users_class(config);
  const std::string class_name = keras3_class_name(config["class_name"].as_string());
  Config options = keras3_options(config);
  // Only a loss has a reduction. As a metric, its function gives the same mean.
  const bool is_loss = config["config"].contains("reduction") || only_losses.contains(snake_case(class_name));
  if (!is_loss) return in_module("keras.metrics", config, class_name, options);
  if (!options.contains("name")) options.set("name", snake_case(class_name));
  if (!options.contains("fn")) options.set("fn", keras_function(snake_case(class_name)));
  options.erase("reduction");
  return keras_object("keras.metrics", "MeanMetricWrapper", options);
}

}  // namespace tarn
