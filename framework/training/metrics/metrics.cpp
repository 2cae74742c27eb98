// The Metric handle, and the metrics that are a weighted mean over samples.

#include <cmath>

#include "framework/training/keras3_settings.hpp"
#include "framework/training/rules.hpp"

namespace tarn {
namespace {

using namespace ops;
using MetricBinder = std::function<void(Fields&, MetricRule&)>;

constexpr LabelForm::Kind one_hot_labels = LabelForm::Kind::one_hot;
constexpr LabelForm::Kind numbered_labels = LabelForm::Kind::class_numbers;

void set_mean_of(MetricRule& rule, const LossFunction& per_sample) {
  rule.measure = [per_sample](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
    const Tensor values = per_sample(y_true, y_pred).to(y_pred.dtype());
    const Tensor weights = weights_for(values, sample_weight);
    return stack({sum(values * weights), sum(weights)});
  };
  rule.result = [](const std::vector<double>& totals) { return totals[1] == 0 ? 0 : totals[0] / totals[1]; };
}

Tensor binary_matches(const Tensor& y_true, const Tensor& y_pred, double threshold) {
  return equal(dense_targets(y_true, y_pred), greater(y_pred, threshold));
}

/// The true class of each row of y_pred, from labels of that form.
Tensor true_classes(LabelForm::Kind form, const Tensor& y_true, const Tensor& y_pred) {
  return form == LabelForm::Kind::one_hot ? argmax(dense_targets(y_true, y_pred)) : class_targets(y_true, y_pred);
}

/// "accuracy" means whichever kind fits the shapes.
Tensor any_matches(const Tensor& y_true, const Tensor& y_pred) {
  if (y_pred.rank() < 2 || y_pred.shape()[-1] == 1) return binary_matches(y_true, y_pred, 0.5);
  const bool is_one_hot = compatible(y_true.shape(), y_pred.shape());
  return equal(true_classes(is_one_hot ? one_hot_labels : numbered_labels, y_true, y_pred), argmax(y_pred));
}

MetricBinder class_accuracy(LabelForm::Kind form) {
  return [form](Fields& /*fields*/, MetricRule& rule) {
    rule.labels = {form};
    set_mean_of(rule, [form](const Tensor& y_true, const Tensor& y_pred) {
      return equal(true_classes(form, y_true, y_pred), argmax(y_pred));
    });
  };
}

/// A class counts if fewer than k others score higher, so ties at the edge are all in.
MetricBinder top_k_accuracy(LabelForm::Kind form) {
  return [form](Fields& fields, MetricRule& rule) {
    rule.labels = {form};
    int64_t k = 5;
    fields("k", k);
    fields.unsupported("from_sorted_ids", false);
    if (k < 1) fail("k must be at least 1, got {}", k);
    set_mean_of(rule, [=](const Tensor& y_true, const Tensor& y_pred) {
      const Tensor own = take_along_axis(y_pred, expand_dims(true_classes(form, y_true, y_pred), -1), -1);
      return less(sum(greater(y_pred, own).to(y_pred.dtype()), -1), k);
    });
  };
}

void bind_binary_accuracy(Fields& fields, MetricRule& rule) {
  double threshold = 0.5;
  fields("threshold", threshold);
  rule.labels = {one_hot_labels};
  set_mean_of(rule,
              [=](const Tensor& y_true, const Tensor& y_pred) { return binary_matches(y_true, y_pred, threshold); });
}

void bind_root_mean_square(Fields& /*fields*/, MetricRule& rule) {
  set_mean_of(rule, Loss("mse").rule().values);
  rule.is_higher_better = false;
  rule.labels = {LabelForm::Kind::values};
  rule.result = [mean = rule.result](const std::vector<double>& totals) { return std::sqrt(mean(totals)); };
}

MetricBinder plain_mean(const LossFunction& per_sample) {
  return [per_sample](Fields& /*fields*/, MetricRule& rule) { set_mean_of(rule, per_sample); };
}

const Catalog<MetricBinder>& metric_catalog() {
  static const Catalog<MetricBinder> metrics("metric",
                                             {{"accuracy", plain_mean(any_matches)},
                                              {"acc", plain_mean(any_matches)},
                                              {"auc", bind_auc},
                                              {"binary_accuracy", bind_binary_accuracy},
                                              {"categorical_accuracy", class_accuracy(one_hot_labels)},
                                              {"precision", bind_precision},
                                              {"recall", bind_recall},
                                              {"root_mean_squared_error", bind_root_mean_square},
                                              {"sparse_categorical_accuracy", class_accuracy(numbered_labels)},
                                              {"sparse_top_k_categorical_accuracy", top_k_accuracy(numbered_labels)},
                                              {"top_k_categorical_accuracy", top_k_accuracy(one_hot_labels)}});
  return metrics;
}

void bind_loss(const Loss& loss, MetricRule& rule) {
  if (loss.rule().reduction == LossRule::sum) fail("a loss with the reduction 'sum' is not supported as a metric");
  set_mean_of(rule, loss.rule().values);
  rule.labels = loss.rule().labels;
  rule.needs_probabilities = rule.labels.has_classes() && !loss.rule().logits_of;
  if (loss.rule().is_built_in) rule.is_higher_better = false;
}

void bind_by_name(const NamedConfig& named, bool is_class, MetricRule& rule) {
  // A user's function is registered as a loss, and serves as a metric too.
  const std::string name = named.is_users ? named.users_name() : named.name;
  Config options = named.options;
  for (const char* key : {"name", "dtype"}) options.erase(key);
  if (named.is_users || is_loss_name(name)) {
    bind_loss(Loss(keras_object("", name, options)), rule);
    return;
  }
  rule.is_higher_better = true;
  Fields fields(options);
  if (is_class && name == "Accuracy") {
    // Keras's class of this name asks for exact equality.
    set_mean_of(
        rule, [](const Tensor& y_true, const Tensor& y_pred) { return equal(dense_targets(y_true, y_pred), y_pred); });
  } else {
    metric_catalog().at(snake_case(name))(fields, rule);
  }
  fields.finish();
}

Metric with_options(const char* class_name, const std::string& name, Config::Members options) {
  options.emplace_back("name", name.empty() ? snake_case(class_name) : name);
  return Metric(keras_object("keras.metrics", class_name, Config::object(std::move(options))));
}

Metric at_threshold(const char* class_name, const ThresholdOptions& o) {
  return with_options(
      class_name, o.name,
      {{"thresholds", to_config(o.thresholds)}, {"top_k", to_config(o.top_k)}, {"class_id", to_config(o.class_id)}});
}

}  // namespace

Metric::Metric(const Config& config) {
  const NamedConfig named = named_loss_or_metric(config);
  const bool has_options = config["config"].is_object();
  const bool is_class = has_options && !named.is_function;
  auto rule = std::make_shared<MetricRule>();
  const std::string own_name = without_package(named.name);
  rule->name = is_class ? snake_case(own_name) : own_name;
  if (named.options["name"].is_string()) rule->name = named.options["name"].as_string();
  if (named.is_users) {
    rule->config = config;
  } else if (has_options) {
    rule->config = keras_object("keras.metrics", config["class_name"].as_string(), config["config"]);
  } else {
    rule->config = named.name;
  }
  bind_by_name(named, is_class, *rule);
  rule_ = rule;
}

Tensor Metric::measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  return at_place([&] { return fmt::format("metric '{}'", name()); },
                  [&] { return rule_->measure(y_true, y_pred, sample_weight); });
}

double Metric::result(const std::vector<double>& totals) const {
  if (totals.size() == 1) fail("metric '{}': expected the sums that measure gives, got one number", name());
  return totals.empty() ? 0 : rule_->result(totals);
}

double Metric::operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  return result(measure(y_true, y_pred, sample_weight).to_vector<double>());
}

const std::string& Metric::name() const { return rule_->name; }
const Config& Metric::config() const { return rule_->config; }

Metric Metric::for_output(size_t index) const {
  Metric bound = *this;
  bound.output_ = index;
  return bound;
}

Metric unavailable_metric(const Config& config, const std::string& reason) {
  const auto refuse = [reason](const Tensor& /*y_true*/, const Tensor& /*y_pred*/,
                               const Tensor& /*weights*/) -> Tensor { fail("{}", reason); };
  return Metric(std::make_shared<const MetricRule>(MetricRule{config, NamedConfig(config).name, refuse}));
}

Metric TopKCategoricalAccuracy(const TopKOptions& options) {
  return with_options("TopKCategoricalAccuracy", options.name, {{"k", options.k}});
}

Metric SparseTopKCategoricalAccuracy(const TopKOptions& options) {
  return with_options("SparseTopKCategoricalAccuracy", options.name, {{"k", options.k}});
}

Metric Precision(const ThresholdOptions& options) { return at_threshold("Precision", options); }
Metric Recall(const ThresholdOptions& options) { return at_threshold("Recall", options); }

Metric AUC(const AUCOptions& o) {
  return with_options("AUC", o.name,
                      {{"num_thresholds", o.num_thresholds},
                       {"curve", o.curve},
                       {"summation_method", o.summation_method},
                       {"from_logits", o.from_logits}});
}

}  // namespace tarn
