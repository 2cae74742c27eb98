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

ClassRegistry<OptimizerImpl>& optimizer_registry() {
  static ClassRegistry<OptimizerImpl> registry("optimizer", builtin_optimizers(), optimizer_spelling);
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

void describe_optimizer(Fields& fields, OptimizerSettings& settings) {
  fields.renamed("lr", "learning_rate");
  fields("learning_rate", settings.learning_rate);
  // A decay of 0 is written only where leaving it out would mean the class's default.
  if (fields.is_reading() || settings.weight_decay != 0 || settings.impl->defaults().weight_decay) {
    describe_non_negative(fields, "weight_decay", settings.weight_decay);
  }
  describe_clipping(fields, settings);
  settings.impl->describe(fields);
  fields.ignore({"name", "ema_momentum", "ema_overwrite_frequency"});
  fields.unsupported("use_ema", false);
  fields.unsupported("gradient_accumulation_steps", nullptr);
  fields.unsupported("loss_scale_factor", nullptr);
}

/// A class that bound "weight_decay" itself would decay the weights twice once its config is read back.
void check_own_keys(OptimizerImpl& impl) {
  const Config own = written_options(impl);
  for (const char* key : {"learning_rate", "lr", "weight_decay", "clipnorm", "clipvalue", "global_clipnorm"}) {
    if (!own.contains(key)) continue;
    fail("{}: describe binds the key '{}', which every optimizer has already; give it in OptimizerOptions",
         impl.class_name(), key);
  }
}

void apply_options(const OptimizerOptions& options, OptimizerSettings& settings) {
  if (options.learning_rate) settings.learning_rate = *options.learning_rate;
  if (options.weight_decay) settings.weight_decay = *options.weight_decay;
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
  at_place(impl->class_name(), [&] { describe_optimizer(checked, *this); });
}

OptimizerSettings OptimizerSettings::from_config(const Config& config) {
  // In a user's class, a key such as "decay" does not have the meaning that it had in Keras 2.
  const bool is_users = names_users_optimizer(config);
  const NamedConfig named(is_users ? config : keras3_optimizer(config));
  OptimizerSettings settings(optimizer_registry().make(named), {});
  at_place(settings.impl->class_name(), [&] {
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
  return keras_object("keras.optimizers", impl->class_name(), fields.config());
}

void register_optimizer(const OptimizerFactory& make) { optimizer_registry().add(make); }

}  // namespace tarn
