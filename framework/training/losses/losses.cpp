// The Loss handle: finding a loss by its name, and reducing its values.

#include <tarn/mask.hpp>

#include "autograd/capture/recording.hpp"
#include "autograd/numerics/sites.hpp"
#include "framework/training/keras3_settings.hpp"
#include "framework/training/losses/builtin_loss.hpp"

namespace tarn {
namespace {

/// Marks the saved form of a lambda, so that the function which is registered for it gets its targets as the lambda
/// did. It stands beside "class_name", where Keras ignores it.
constexpr const char* lambda_key = "tarn_is_lambda";

LossTable losses_of(std::initializer_list<void (*)(LossTable&)> families) {
  LossTable table;
  for (const auto add : families) add(table);
  return table;
}

Catalog<LossEntry>& loss_catalog() {
  static Catalog<LossEntry> losses(
      "loss", losses_of({add_crossentropy_losses, add_regression_losses}),
      losses_of({add_margin_losses, add_overlap_losses, add_probabilistic_losses, add_scaled_error_losses}));
  return losses;
}

std::string catalog_name(const std::string& name) { return loss_catalog().find(name) ? name : snake_case(name); }

/// A user's loss is only ever one that was registered, whatever its name.
LossEntry loss_entry(const NamedConfig& named) {
  if (const auto builtin = loss_catalog().find_builtin(snake_case(named.name)); builtin && named.is_builtin)
    return *builtin;
  if (!named.is_users) return loss_catalog().at(catalog_name(named.name));
  for (const std::string& name : {named.users_name(), snake_case(without_package(named.name))}) {
    if (const std::optional<LossEntry> entry = loss_catalog().find_users(name)) return *entry;
  }
  loss_catalog().refuse_users(named.users_name());
}

/// What a user's function captures may change, so a recorded step must know that it holds one.
LossFunction as_users_code(const LossFunction& function) {
  return [function](const Tensor& y_true, const Tensor& y_pred) {
    const auto call = [function](const Tensors& pair) {
      const Tensor values = function(pair[0], pair[1]);
      if (!values.defined()) fail("the function gives no tensor");
      return Tensors{values};
    };
    return capture::call_users_code(call, {y_true, y_pred}, !mask_of(y_pred).defined())[0];
  };
}

/// Without this, y_true - y_pred would broadcast (n) and (n, 1) to (n, n).
LossFunction with_expanded_targets(const LossFunction& function) {
  return [function](const Tensor& y_true, const Tensor& y_pred) {
    const bool lacks_last_axis = y_pred.rank() == y_true.rank() + 1 && y_pred.shape()[-1] == 1;
    return function(lacks_last_axis ? ops::expand_dims(y_true, -1) : y_true, y_pred);
  };
}

bool describes_lambda(const Config& config) {
  return config.contains(lambda_key) || config["config"]["fn"].contains(lambda_key);
}

LossRule::Reduction reduction_named(const std::string& name) {
  // In the order of the enumerators.
  return static_cast<LossRule::Reduction>(
      choice_of("reduction", name, {"sum_over_batch_size", "mean", "sum", "mean_with_sample_weight", "none"}));
}

/// The loss that `named` stands for. A user's keeps `config` as its saved form.
std::shared_ptr<const LossRule> loss_rule(const NamedConfig& named, const Config& config) {
  const LossEntry entry = loss_entry(named);
  auto rule = std::make_shared<LossRule>();
  Config options = named.options;
  options.erase("name");
  options.erase("dtype");
  if (options["reduction"] == "auto") options.erase("reduction");
  in_context(named.name, [&] {
    Fields fields(options);
    // Keras saves the reduction "none" as null too.
    std::string reduction = options.contains("reduction") ? "none" : "sum_over_batch_size";
    fields("reduction", reduction);
    rule->reduction = reduction_named(reduction);
    entry.bind(fields, *rule);
    fields.finish();
  });
  if (describes_lambda(config)) rule->values = with_expanded_targets(rule->values);
  rule->is_built_in = !entry.class_name.empty();
  options.set("name", snake_case(entry.class_name));
  rule->config = rule->is_built_in ? keras_object("keras.losses", entry.class_name, options) : config;
  const bool is_hidden = rule->is_built_in && !loss_catalog().is_builtin(catalog_name(entry.class_name));
  if (is_hidden) rule->config.set(builtin_key, true);
  return rule;
}

/// For values that are the same on every rank, each of which takes its share.
Tensor reduced_batch_loss(const LossRule& rule, const Tensor& values, const Tensor& sample_weight,
                          const BatchShard& shard) {
  if (sample_weight.defined()) {
    fail(
        "the loss sums over the whole batch, so it cannot weigh its samples; give it an axis that leaves out the "
        "batch");
  }
  Tensor own = shard.is_distributed() ? values * shard.share() : values;
  if (rule.reduction == LossRule::Reduction::none) return own;
  return rule.reduction == LossRule::Reduction::sum ? ops::sum(own) : ops::mean(own);
}

}  // namespace

bool is_loss_name(const std::string& name) { return loss_catalog().find(catalog_name(name)).has_value(); }

bool is_registered_loss(const std::string& name) { return loss_catalog().is_registered(catalog_name(name)); }

bool is_taken_loss_name(const std::string& name) {
  return loss_catalog().is_reserved(catalog_name(name)) || is_registered_loss(name);
}

Loss::Loss(const Config& config) : rule_(loss_rule(named_loss_or_metric(config), config)) {}

Loss loss_for_metric(const NamedConfig& named, const Config& config) { return Loss(loss_rule(named, config)); }

Loss Loss::of_function(const LossFunction& function, const LambdaLossOptions& options) {
  if (!function) fail("the function that is given as a loss or metric is empty");
  if (options.name.empty()) fail("the function that is given as a loss or metric has an empty name");
  auto rule = std::make_shared<LossRule>();
  rule->values = with_expanded_targets(as_users_code(function));
  rule->reduction = reduction_named(options.reduction);

  // With a package in front, it is never taken for a built-in loss of the same name.
  Config saved = keras_function(NamedConfig(options.name).users_name());
  saved.set(lambda_key, true);
  if (rule->reduction != LossRule::Reduction::sum_over_batch_size) {
    const Config wrapped =
        Config::object({{"name", without_package(options.name)}, {"reduction", options.reduction}, {"fn", saved}});
    saved = keras_object("keras.src.losses.losses", "LossFunctionWrapper", wrapped);
  }
  rule->config = saved;
  return Loss(rule);
}

const LossRule& Loss::rule() const {
  if (!rule_) fail("a Loss is used that was never given a name");
  return *rule_;
}

Config Loss::config() const { return rule_ ? rule_->config : Config(); }

Tensor Loss::operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  return reduced_loss(rule(), y_true, y_pred, sample_weight, BatchShard());
}

Tensor reduced_loss(const LossRule& rule, const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight,
                    const BatchShard& shard) {
  // A user's function sees only this rank's samples, also if it calls a built-in loss.
  const InheritedShard inherited(rule.is_built_in ? shard : BatchShard());
  Tensor values = numerics::checked("the loss", [&] { return rule.values(y_true, y_pred); });
  if (rule.spans_batch && rule.spans_batch(y_pred.shape()))
    return reduced_batch_loss(rule, values, sample_weight, shard);
  const Tensor mask = mask_for(values, y_pred);
  if (mask.defined()) values = ops::where(mask, values, 0);
  if (sample_weight.defined()) values = values * weights_for(values, sample_weight);
  // A rank without samples runs a stand-in sample, to take part in every all-reduce.
  const bool is_stand_in = !shard.has_samples();
  if (is_stand_in) values = values * 0;
  if (rule.reduction == LossRule::Reduction::none) return values;
  if (rule.reduction == LossRule::Reduction::sum) return ops::sum(values);

  const bool divides_by_weights = rule.reduction == LossRule::Reduction::mean_with_sample_weight;
  if (!divides_by_weights && !rule.ignore_class && !mask.defined()) {
    const Tensor mean = ops::mean(values);
    return shard.is_distributed() ? mean * shard.share() : mean;
  }
  // The divisor depends on the data, so the ranks must add up theirs.
  Tensor counted = weights_for(values, divides_by_weights ? sample_weight : Tensor());
  if (rule.ignore_class) {
    counted = counted * ops::not_equal(class_targets(y_true, y_pred, *rule.class_axis), *rule.ignore_class);
  }
  if (mask.defined()) counted = ops::where(mask, counted, 0);
  if (is_stand_in) counted = counted * 0;
  const Tensor divisor = all_reduce_together({ops::sum(counted)}, shard)[0];
  return ops::sum(values) / ops::where(ops::equal(divisor, 0), 1, divisor);
}

Loss unavailable_loss(const Config& config, const std::string& reason) {
  const auto refuse = [reason](const Tensor& /*y_true*/, const Tensor& /*y_pred*/) -> Tensor { fail("{}", reason); };
  return Loss(std::make_shared<const LossRule>(LossRule{config, refuse}));
}

void register_loss(const std::string& name, const LossFunction& function) {
  const auto bind = [values = as_users_code(function)](Fields& /*fields*/, LossRule& rule) { rule.values = values; };
  loss_catalog().add(name, {"", bind});
}

}  // namespace tarn
