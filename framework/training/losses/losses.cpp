#include "autograd/numerics/sites.hpp"
#include "autograd/ops/indices.hpp"
#include "framework/training/keras3_settings.hpp"
#include "framework/training/rules.hpp"
#include "layers/activations/logits.hpp"

namespace tarn {
namespace {

using namespace ops;

/// Binds a loss's own keys, and fills in its rule.
using LossBinder = std::function<void(Fields&, LossRule&)>;

struct LossEntry {
  std::string class_name;  ///< Empty for a user's function.
  LossBinder bind;
};

Tensor clipped(const Tensor& probabilities) { return clip(probabilities, 1e-7, 1 - 1e-7); }
Tensor mean_over(const Tensor& values, int64_t axis) { return values.rank() > 1 ? mean(values, axis) : values; }

/// With the classes on the last axis.
Tensor log_probabilities(const Tensor& y_pred, bool from_logits, int64_t axis) {
  if (y_pred.rank() < 2) fail("the model's output has shape {}; expected a batch axis and classes", y_pred.shape());
  const bool is_last = y_pred.shape().resolve_axis(axis) == y_pred.rank() - 1;
  const Tensor logits = from_logits ? y_pred : is_last ? logits_behind(Squashing::softmax, y_pred) : Tensor();
  if (logits.defined()) return log_softmax(move_axis(logits, axis, -1));
  return move_axis(log(clipped(y_pred / sum(y_pred, axis, true))), axis, -1);
}

void describe(Fields& fields, CrossentropyOptions& o) {
  fields("from_logits", o.from_logits);
  fields("label_smoothing", o.label_smoothing);
  fields("axis", o.axis);
  if (!(o.label_smoothing >= 0 && o.label_smoothing <= 1))
    fail("label_smoothing must be from 0 to 1, got {}", o.label_smoothing);
}

void describe(Fields& fields, SparseCrossentropyOptions& o) {
  fields("from_logits", o.from_logits);
  fields("ignore_class", o.ignore_class);
  fields.rare("axis", o.axis, -1);
}

void describe(Fields& fields, HuberOptions& o) {
  fields("delta", o.delta);
  if (!(o.delta > 0)) fail("delta must be above 0, got {}", o.delta);
}

Tensor smoothed(const Tensor& targets, double smoothing, int64_t classes) {
  return smoothing == 0 ? targets : targets * (1 - smoothing) + smoothing / static_cast<double>(classes);
}

void bind_binary(Fields& fields, LossRule& rule) {
  CrossentropyOptions o;
  describe(fields, o);
  rule.labels = {LabelForm::Kind::one_hot, o.axis};
  if (o.from_logits) rule.logits_of = Squashing::sigmoid;
  rule.values = [o](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor targets = smoothed(dense_targets(y_true, y_pred), o.label_smoothing, 2);
    const Tensor logits = o.from_logits ? y_pred : logits_behind(Squashing::sigmoid, y_pred);
    if (logits.defined()) return mean_over(targets * softplus(-logits) + (1 - targets) * softplus(logits), o.axis);
    const Tensor p = clipped(y_pred);
    return -mean_over(targets * log(p) + (1 - targets) * log(1 - p), o.axis);
  };
}

void bind_categorical(Fields& fields, LossRule& rule) {
  CrossentropyOptions o;
  describe(fields, o);
  rule.labels = {LabelForm::Kind::one_hot, o.axis};
  if (o.from_logits) rule.logits_of = Squashing::softmax;
  rule.values = [o](const Tensor& y_true, const Tensor& y_pred) {
    if (y_true.rank() < y_pred.rank() && y_pred.shape()[o.axis] > 1) {
      fail(
          "the targets have shape {}; expected one-hot rows of shape {}. For class numbers, use "
          "sparse_categorical_crossentropy",
          y_true.shape(), y_pred.shape());
    }
    const Tensor targets = smoothed(dense_targets(y_true, y_pred), o.label_smoothing, y_pred.shape()[o.axis]);
    return -sum(move_axis(targets, o.axis, -1) * log_probabilities(y_pred, o.from_logits, o.axis), -1);
  };
}

void bind_sparse(Fields& fields, LossRule& rule) {
  SparseCrossentropyOptions o;
  describe(fields, o);
  rule.class_axis = o.axis;
  rule.ignore_class = o.ignore_class;
  rule.labels = {LabelForm::Kind::class_numbers, o.axis};
  if (o.from_logits) rule.logits_of = Squashing::softmax;
  rule.values = [o](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor scores = log_probabilities(y_pred, o.from_logits, o.axis);
    const Tensor labels = class_targets(y_true, y_pred, o.axis);
    const auto loss_at = [&](const Tensor& classes) {
      return -squeeze(take_along_axis(scores, expand_dims(classes, -1), -1), -1);
    };
    if (!o.ignore_class) return loss_at(labels);
    const Tensor is_ignored = equal(labels, *o.ignore_class);
    return where(is_ignored, 0, loss_at(where(is_ignored, 0, labels)));
  };
}

template <class Cost>
LossFunction of_error(Cost cost) {
  return [cost](const Tensor& y_true, const Tensor& y_pred) {
    return mean_over(cost(y_pred - dense_targets(y_true, y_pred)), -1);
  };
}

void bind_huber(Fields& fields, LossRule& rule) {
  HuberOptions o;
  describe(fields, o);
  rule.labels = {LabelForm::Kind::values};
  rule.values = of_error([delta = o.delta](const Tensor& error) {
    return where(less_equal(abs(error), delta), 0.5 * square(error), delta * (abs(error) - 0.5 * delta));
  });
}

LossBinder without_options(const LossFunction& function) {
  return [function](Fields& /*fields*/, LossRule& rule) { rule.values = function; };
}

LossBinder regression_loss(const LossFunction& function) {
  return [function](Fields& /*fields*/, LossRule& rule) {
    rule.labels = {LabelForm::Kind::values};
    rule.values = function;
  };
}

/// By snake-case name.
Catalog<LossEntry>& loss_catalog() {
  static const LossEntry squared{"MeanSquaredError", regression_loss(of_error(ops::square))};
  static const LossEntry absolute{"MeanAbsoluteError", regression_loss(of_error(ops::abs))};
  static Catalog<LossEntry> losses("loss",
                                   {{"binary_crossentropy", {"BinaryCrossentropy", bind_binary}},
                                    {"bce", {"BinaryCrossentropy", bind_binary}},
                                    {"categorical_crossentropy", {"CategoricalCrossentropy", bind_categorical}},
                                    {"sparse_categorical_crossentropy", {"SparseCategoricalCrossentropy", bind_sparse}},
                                    {"huber", {"Huber", bind_huber}},
                                    {"huber_loss", {"Huber", bind_huber}},
                                    {"mean_squared_error", squared},
                                    {"mse", squared},
                                    {"mean_absolute_error", absolute},
                                    {"mae", absolute}});
  return losses;
}

std::string catalog_name(const std::string& name) { return loss_catalog().find(name) ? name : snake_case(name); }

/// A user's loss is only ever one that was registered, whatever its name.
LossEntry loss_entry(const NamedConfig& named) {
  if (!named.is_users) return loss_catalog().at(catalog_name(named.name));
  for (const std::string& name : {named.users_name(), snake_case(without_package(named.name))}) {
    if (const std::optional<LossEntry> entry = loss_catalog().find_users(name)) return *entry;
  }
  loss_catalog().refuse_users(named.users_name());
}

template <class Options>
Loss loss_with(const char* class_name, Options options) {
  Fields fields;
  describe(fields, options);
  fields("reduction", options.reduction);
  return Loss(keras_object("keras.losses", class_name, fields.config()));
}

}  // namespace

Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred) {
  if (!compatible(y_true.shape(), y_pred.shape()) && !compatible(join(y_true.shape(), {1}), y_pred.shape())) {
    fail("the targets have shape {}; expected that of the model's output, {}", y_true.shape(), y_pred.shape());
  }
  return view_as(y_true.to(y_pred.dtype()), y_pred.shape());
}

Tensor class_targets(const Tensor& y_true, const Tensor& y_pred, int64_t axis) {
  const int place = y_pred.shape().resolve_axis(axis);
  const Shape rows = join(y_pred.shape().slice(0, place), y_pred.shape().from(place + 1));
  if (!compatible(y_true.shape(), rows) && !compatible(y_true.shape(), y_pred.shape().with(place, 1))) {
    fail("the labels have shape {}; expected class numbers of shape {}{}", y_true.shape(), rows,
         compatible(y_true.shape(), y_pred.shape()) ? ". For one-hot rows, use categorical_crossentropy" : "");
  }
  return view_as(as_indices(y_true), rows);
}

Tensor weights_for(const Tensor& values, const Tensor& sample_weight) {
  if (!sample_weight.defined()) return ones_like(values);
  Tensor weights = sample_weight.to(values.dtype());
  if (weights.rank() == values.rank() + 1 && weights.shape()[-1] == 1) weights = squeeze(weights, -1);
  while (weights.rank() < values.rank()) weights = expand_dims(weights, -1);
  return at_place("the sample weights", [&] { return broadcast_to(weights, values.shape()); });
}

bool is_loss_name(const std::string& name) { return loss_catalog().find(catalog_name(name)).has_value(); }

Loss::Loss(const Config& config) {
  const NamedConfig named = named_loss_or_metric(config);
  const LossEntry entry = loss_entry(named);
  auto rule = std::make_shared<LossRule>();
  Config options = named.options;
  for (const char* key : {"name", "dtype"}) options.erase(key);
  if (options["reduction"] == "auto") options.erase("reduction");
  at_place(named.name, [&] {
    Fields fields(options);
    std::string reduction = options.contains("reduction") ? "none" : "sum_over_batch_size";
    fields("reduction", reduction);
    rule->reduction =
        choice_of("reduction", reduction, {"sum_over_batch_size", "mean", "sum", "mean_with_sample_weight", "none"});
    entry.bind(fields, *rule);
    fields.finish();
  });
  rule->is_built_in = !entry.class_name.empty();
  options.set("name", snake_case(entry.class_name));
  rule->config = entry.class_name.empty() ? config : keras_object("keras.losses", entry.class_name, options);
  rule_ = rule;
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
  Tensor values = numerics::checked("the loss", [&] { return rule.values(y_true, y_pred); });
  if (sample_weight.defined()) values = values * weights_for(values, sample_weight);
  const bool is_stand_in = !shard.has_samples();
  if (is_stand_in) values = values * 0;
  if (rule.reduction == LossRule::none) return values;
  if (rule.reduction == LossRule::sum) return sum(values);
  const bool is_by_weight = rule.reduction == LossRule::mean_with_sample_weight;
  if (!is_by_weight && !rule.ignore_class) return shard.is_distributed() ? mean(values) * shard.share() : mean(values);
  Tensor counted = weights_for(values, is_by_weight ? sample_weight : Tensor());
  if (rule.ignore_class)
    counted = counted * not_equal(class_targets(y_true, y_pred, *rule.class_axis), *rule.ignore_class);
  if (is_stand_in) counted = counted * 0;
  const Tensor divisor = all_reduce_together({sum(counted)}, shard)[0];
  return sum(values) / where(equal(divisor, 0), 1, divisor);
}

Loss unavailable_loss(const Config& config, const std::string& reason) {
  const auto refuse = [reason](const Tensor& /*y_true*/, const Tensor& /*y_pred*/) -> Tensor { fail("{}", reason); };
  return Loss(std::make_shared<const LossRule>(LossRule{config, refuse}));
}

void register_loss(const std::string& name, const LossFunction& function) {
  loss_catalog().add(name, {"", without_options(function)});
}

Loss BinaryCrossentropy(const CrossentropyOptions& options) { return loss_with("BinaryCrossentropy", options); }
Loss CategoricalCrossentropy(const CrossentropyOptions& options) {
  return loss_with("CategoricalCrossentropy", options);
}
Loss Huber(const HuberOptions& options) { return loss_with("Huber", options); }

Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options) {
  return loss_with("SparseCategoricalCrossentropy", options);
}

}  // namespace tarn
