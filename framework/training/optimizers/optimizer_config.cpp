#include "framework/training/optimizers/optimizer_config.hpp"

#include "framework/training/class_registry.hpp"
#include "framework/training/keras3_settings.hpp"
#include "framework/training/optimizers/builtin_optimizer.hpp"

namespace tarn {
namespace {

/// "RMSprop", "rmsprop" and "rms_prop" are the same name.
std::string optimizer_spelling(std::string_view name) {
  std::string key = lowered(std::string(name));
  std::erase(key, '_');
  return key;
}

/// The built-in optimizers whose names the first release had, or the others.
std::vector<OptimizerFactory> optimizers_with_names(bool are_reserved) {
  const std::set<std::string> reserved{"SGD", "Adam", "AdamW", "RMSprop", "Adagrad"};
  std::vector<OptimizerFactory> chosen = builtin_optimizers();
  std::erase_if(chosen,
                [&](const OptimizerFactory& make) { return reserved.contains(make()->class_name()) != are_reserved; });
  return chosen;
}

ClassRegistry<OptimizerImpl>& optimizer_registry() {
  static ClassRegistry<OptimizerImpl> registry("optimizer", optimizers_with_names(true), optimizer_spelling,
                                               optimizers_with_names(false));
  return registry;
}

void describe_clipping(Fields& fields, OptimizerSettings& settings) {
  int given = 0;
  const auto describe_limit = [&](std::string_view key, std::optional<double>& limit) {
    fields.rare(key, limit, nullptr);
    if (!limit) return;
    if (!(*limit > 0)) fail("{} must be above 0, got {}", key, *limit);
    ++given;
  };
  describe_limit("clipnorm", settings.clipnorm);
  describe_limit("clipvalue", settings.clipvalue);
  describe_limit("global_clipnorm", settings.global_clipnorm);
  if (given > 1) fail("only one of clipnorm, clipvalue and global_clipnorm may be given");
}

void describe_averaging(Fields& fields, OptimizerSettings& settings) {
  fields.rare("use_ema", settings.use_ema, false);
  if (fields.is_reading() || settings.use_ema) {
    describe_fraction(fields, "ema_momentum", settings.ema_momentum);
    fields("ema_overwrite_frequency", settings.ema_overwrite_frequency);
  }
  fields.rare("gradient_accumulation_steps", settings.accumulation_steps, nullptr);
  if (const int64_t frequency = settings.ema_overwrite_frequency.value_or(1); frequency < 1) {
    fail("ema_overwrite_frequency must be at least 1, got {}", frequency);
  }
  if (const int64_t steps = settings.accumulation_steps.value_or(2); steps < 2)
    fail("gradient_accumulation_steps must be at least 2, got {}", steps);
}

void describe_optimizer(Fields& fields, OptimizerSettings& settings) {
  fields.renamed("lr", "learning_rate");
  fields("learning_rate", settings.learning_rate);
  if (fields.is_reading() && fields.config().contains("weight_decay")) settings.weight_decay = 0;  // Null means none.
  // A decay of 0 is written only where leaving it out would mean the class's default.
  if (fields.is_reading() || settings.weight_decay != 0 || settings.impl->defaults().weight_decay) {
    describe_non_negative(fields, "weight_decay", settings.weight_decay);
  }
  describe_clipping(fields, settings);
  settings.impl->describe(fields);
  describe_averaging(fields, settings);
  fields.ignore({"name"});
  fields.unsupported("loss_scale_factor", nullptr);
}

/// A class that bound "weight_decay" itself would decay the weights twice once its config is read back.
void check_own_keys(OptimizerImpl& impl) {
  const Config own = written_options(impl);
  for (const char* key : {"learning_rate", "lr", "weight_decay", "clipnorm", "clipvalue", "global_clipnorm", "use_ema",
                          "ema_momentum", "ema_overwrite_frequency", "gradient_accumulation_steps"}) {
    if (!own.contains(key)) continue;
    fail("{}: describe binds the key '{}', which every optimizer has already; give it in OptimizerOptions",
         impl.class_name(), key);
  }
}

void apply_options(const OptimizerOptions& options, OptimizerSettings& settings) {
  if (options.learning_rate) settings.learning_rate = *options.learning_rate;
  if (options.weight_decay) settings.weight_decay = *options.weight_decay;
  if (options.use_ema) {
    settings.use_ema = true;
    settings.ema_momentum = options.ema_momentum;
    settings.ema_overwrite_frequency = options.ema_overwrite_frequency;
  }
  if (options.gradient_accumulation_steps) settings.accumulation_steps = options.gradient_accumulation_steps;
  // One kind of clipping replaces another.
  if (options.clipnorm || options.clipvalue || options.global_clipnorm) {
    settings.clipnorm = options.clipnorm;
    settings.clipvalue = options.clipvalue;
    settings.global_clipnorm = options.global_clipnorm;
  }
}

/// Whether the config names a class that the user has registered.
bool names_users_optimizer(const Config& config) {
  const std::unique_ptr<OptimizerImpl> found = optimizer_registry().find(NamedConfig(config));
  return found && !optimizer_registry().is_builtin(*found);
}

}  // namespace

OptimizerSettings::OptimizerSettings(std::unique_ptr<OptimizerImpl> instance, const OptimizerOptions& given)
    : impl(std::move(instance)) {
  if (!impl) fail("an Optimizer is given a null OptimizerImpl");
  check_own_keys(*impl);
  apply_options(impl->defaults(), *this);
  apply_options(given, *this);
  Fields checked;
  in_context(impl->class_name(), [&] { describe_optimizer(checked, *this); });
}

OptimizerSettings OptimizerSettings::from_config(const Config& config) {
  // In a user's class, a key such as "decay" does not have the meaning that it had in Keras 2.
  const bool is_users = names_users_optimizer(config);
  const NamedConfig named(is_users ? config : keras3_optimizer(config));
  OptimizerSettings settings(optimizer_registry().make(named), {});
  in_context(settings.impl->class_name(), [&] {
    Fields fields(named.options);
    // The config has the last word on clipping, also where it gives none and the class has a default.
    if (named.options.contains("clipnorm") || named.options.contains("clipvalue") ||
        named.options.contains("global_clipnorm")) {
      settings.clipnorm.reset();
      settings.clipvalue.reset();
      settings.global_clipnorm.reset();
    }
    describe_optimizer(fields, settings);
    if (!written_options(*settings.impl).contains("decay")) fields.unsupported("decay", 0);
    fields.finish();
  });
  return settings;
}

Config OptimizerSettings::to_config() const {
  Fields fields;
  OptimizerSettings copy = *this;
  describe_optimizer(fields, copy);
  if (!optimizer_registry().is_builtin(*impl)) return users_object(impl->class_name(), fields.config());
  const Config config = keras_object("keras.optimizers", impl->class_name(), fields.config());
  return optimizer_registry().is_registered(impl->class_name()) ? marked_as_builtin(config) : config;
}

void register_optimizer(const OptimizerFactory& make) { optimizer_registry().add(make); }

}  // namespace tarn
