#include "framework/training/optimizers/optimizer_settings.hpp"

#include <tarn/fields.hpp>
#include <tarn/optimizers.hpp>

#include "framework/training/keras3_settings.hpp"
#include "layers/config/names.hpp"

namespace tarn {
namespace {

using Kind = UpdateRule::Kind;

void fraction(Fields& fields, std::string_view key, double& value) {
  fields(key, value);
  if (!(value >= 0 && value <= 1)) fail("{} must be from 0 to 1, got {}", key, value);
}

void amount(Fields& fields, std::string_view key, double& value) {
  fields(key, value);
  if (!(value >= 0)) fail("{} must not be negative, got {}", key, value);
}

void describe_clipping(Fields& fields, OptimizerSettings& s) {
  int kinds = 0;
  for (auto [key, limit] :
       {std::pair("clipnorm", &s.clipnorm), {"clipvalue", &s.clipvalue}, {"global_clipnorm", &s.global_clipnorm}}) {
    fields.rare(key, *limit, nullptr);
    if (*limit && !(**limit > 0)) fail("{} must be above 0, got {}", key, **limit);
    kinds += *limit ? 1 : 0;
  }
  if (kinds > 1) fail("only one of clipnorm, clipvalue and global_clipnorm may be given");
}

void describe(Fields& fields, OptimizerSettings& s) {
  UpdateRule& rule = s.rule;
  fields.renamed("lr", "learning_rate");
  fields("learning_rate", s.learning_rate);
  if (fields.is_reading() || rule.weight_decay != 0 || s.class_name == "AdamW")
    amount(fields, "weight_decay", rule.weight_decay);
  describe_clipping(fields, s);
  if (rule.kind != Kind::sgd) amount(fields, "epsilon", rule.epsilon);
  switch (rule.kind) {
    case Kind::sgd:
      fraction(fields, "momentum", rule.momentum);
      fields("nesterov", rule.nesterov);
      break;
    case Kind::adam:
      fraction(fields, "beta_1", rule.momentum);
      fraction(fields, "beta_2", rule.square_decay);
      fields("amsgrad", rule.amsgrad);
      break;
    case Kind::rmsprop:
      fraction(fields, "rho", rule.square_decay);
      fraction(fields, "momentum", rule.momentum);
      fields("centered", rule.centered);
      break;
    case Kind::adagrad: amount(fields, "initial_accumulator_value", s.initial_accumulator_value); break;
  }
  fields.ignore({"name", "ema_momentum", "ema_overwrite_frequency"});
  fields.unsupported("use_ema", false);
  fields.unsupported("gradient_accumulation_steps", nullptr);
  fields.unsupported("loss_scale_factor", nullptr);
  fields.unsupported("decay", 0);
}

template <class Options>
Optimizer with_options(const char* class_name, const Options& o, Config::Members own) {
  own.insert(own.end(), {{"learning_rate", to_config(o.learning_rate)},
                         {"weight_decay", to_config(o.weight_decay)},
                         {"clipnorm", to_config(o.clipnorm)},
                         {"clipvalue", to_config(o.clipvalue)},
                         {"global_clipnorm", to_config(o.global_clipnorm)}});
  return Optimizer(keras_object("keras.optimizers", class_name, Config::object(std::move(own))));
}

template <class Options>
Optimizer adam_like(const char* class_name, const Options& o) {
  return with_options(class_name, o,
                      {{"beta_1", o.beta_1}, {"beta_2", o.beta_2}, {"epsilon", o.epsilon}, {"amsgrad", o.amsgrad}});
}

}  // namespace

OptimizerSettings::OptimizerSettings(const std::string& name) {
  std::string plain = snake_case(without_package(name));
  std::erase(plain, '_');
  static const Catalog<std::pair<const char*, UpdateRule>> kinds(
      "optimizer",
      {{"adagrad", {"Adagrad", {.kind = Kind::adagrad, .epsilon = 1e-7}}},
       {"adam", {"Adam", {.kind = Kind::adam, .momentum = 0.9, .square_decay = 0.999, .epsilon = 1e-7}}},
       {"adamw",
        {"AdamW",
         {.kind = Kind::adam, .weight_decay = 0.004, .momentum = 0.9, .square_decay = 0.999, .epsilon = 1e-7}}},
       {"rmsprop", {"RMSprop", {.kind = Kind::rmsprop, .square_decay = 0.9, .epsilon = 1e-7}}},
       {"sgd", {"SGD", {.kind = Kind::sgd}}}});
  if (!kinds.find(plain)) fail("unknown optimizer '{}'; expected one of {}", name, comma_separated(kinds.names()));
  std::tie(class_name, rule) = kinds.at(plain);
  if (rule.kind == Kind::sgd) learning_rate = 0.01;
  if (rule.kind == Kind::adagrad) initial_accumulator_value = 0.1;
}

OptimizerSettings OptimizerSettings::from_config(const Config& config) {
  const Config description = keras3_optimizer(config);
  const NamedConfig named(description);
  named.require_keras_class("optimizer");
  OptimizerSettings settings(named.name);
  at_place(settings.class_name, [&] {
    Fields fields(named.options);
    describe(fields, settings);
    fields.finish();
  });
  return settings;
}

Config OptimizerSettings::to_config() const {
  Fields fields;
  OptimizerSettings copy = *this;
  describe(fields, copy);
  return keras_object("keras.optimizers", class_name, fields.config());
}

size_t OptimizerSettings::slot_count() const {
  const size_t velocity = rule.momentum > 0 ? 1 : 0;
  switch (rule.kind) {
    case Kind::sgd: return velocity;
    case Kind::adam: return rule.amsgrad ? 3 : 2;
    case Kind::rmsprop: return 1 + velocity + (rule.centered ? 1 : 0);
    case Kind::adagrad: break;
  }
  return 1;
}

Optimizer SGD(const SGDOptions& o) {
  return with_options("SGD", o, {{"momentum", o.momentum}, {"nesterov", o.nesterov}});
}
Optimizer Adam(const AdamOptions& options) { return adam_like("Adam", options); }
Optimizer AdamW(const AdamWOptions& options) { return adam_like("AdamW", options); }

Optimizer RMSprop(const RMSpropOptions& o) {
  return with_options("RMSprop", o,
                      {{"rho", o.rho}, {"momentum", o.momentum}, {"epsilon", o.epsilon}, {"centered", o.centered}});
}

Optimizer Adagrad(const AdagradOptions& o) {
  return with_options("Adagrad", o,
                      {{"initial_accumulator_value", o.initial_accumulator_value}, {"epsilon", o.epsilon}});
}

}  // namespace tarn
