// The Metric handle, and finding a metric by its name.

#include "framework/training/keras3_settings.hpp"
#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

std::vector<MetricFactory> metrics_of(std::initializer_list<void (*)(std::vector<MetricFactory>&)> families) {
  std::vector<MetricFactory> table;
  for (const auto add : families) add(table);
  return table;
}

/// Keras's snake case gives "mean_io_u" and "f_beta_score", where people write "mean_iou" and "fbeta_score".
std::string metric_spelling(std::string_view name) {
  std::string key = snake_case(name);
  if (key.ends_with("io_u")) key.erase(key.size() - 2, 1);
  return key == "f_beta_score" ? "fbeta_score" : key;
}

ClassRegistry<MetricImpl>& metric_registry() {
  static ClassRegistry<MetricImpl> registry(
      "metric", metrics_of({add_accuracy_metrics, add_confusion_metrics, add_regression_metrics}), metric_spelling,
      metrics_of({add_agreement_metrics, add_class_score_metrics, add_threshold_metrics}));
  return registry;
}

/// The mean of a loss's values, or of a user's function.
class LossMean final : public MeanMetricImpl {
 public:
  explicit LossMean(Loss loss) : loss_(std::move(loss)) {
    if (loss_.rule().reduction == LossRule::Reduction::sum) {
      fail("a loss with the reduction 'sum' is not supported as a metric");
    }
  }

  std::string class_name() const override { return "MeanMetricWrapper"; }

  Traits traits() const override {
    const LossRule& rule = loss_.rule();
    Traits found{.labels = rule.labels,
                 .needs_probabilities = rule.labels.has_classes() && !rule.logits_of && !rule.takes_any_scores};
    if (rule.is_built_in) found.is_higher_better = false;
    return found;
  }

  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    const LossRule& rule = loss_.rule();
    const Tensor all = rule.values(y_true, y_pred);
    return rule.spans_batch && rule.spans_batch(y_pred.shape()) ? ops::mean(all) : all;
  }

 private:
  Loss loss_;
};

class UnavailableMetric final : public MeanMetricImpl {
 public:
  explicit UnavailableMetric(std::string reason) : reason_(std::move(reason)) {}

  std::string class_name() const override { return "Unavailable"; }
  Tensor values(const Tensor& /*y_true*/, const Tensor& /*y_pred*/) const override { fail("{}", reason_); }

 private:
  std::string reason_;
};

std::shared_ptr<const MetricRule> metric_rule(std::unique_ptr<MetricImpl> impl, const std::string& name,
                                              const Config& config) {
  const MetricImpl::Traits traits = impl->traits();
  return std::make_shared<const MetricRule>(MetricRule{traits, config, name, std::move(impl)});
}

void read_options(MetricImpl& impl, const NamedConfig& named) {
  Fields fields(named.options);
  fields.ignore({"name", "dtype"});
  impl.describe(fields);
  fields.finish();
}

/// A class of the user's with its options, or null if `named` is none that is registered.
std::unique_ptr<MetricImpl> users_metric(const NamedConfig& named) {
  std::unique_ptr<MetricImpl> impl = metric_registry().find(named);
  if (!impl || metric_registry().is_builtin(*impl)) return nullptr;
  in_context(impl->class_name(), [&] { read_options(*impl, named); });
  return impl;
}

bool means_accuracy_by_shapes(const std::string& name, bool is_class) {
  if (is_class && name == "Accuracy") return false;
  return snake_case(name) == "accuracy" || snake_case(name) == "acc";
}

std::unique_ptr<MetricImpl> builtin_metric(NamedConfig named, bool is_class) {
  named.is_function = false;  // Keras has binary_accuracy as well as BinaryAccuracy, and they do the same.
  std::unique_ptr<MetricImpl> impl =
      means_accuracy_by_shapes(named.name, is_class) ? accuracy_by_shapes() : metric_registry().make(named);
  read_options(*impl, named);
  return impl;
}

std::string usual_log_name(const std::string& class_name) {
  if (class_name == "FBetaScore") return "fbeta_score";
  return class_name == "LogCoshError" ? "logcosh" : snake_case(without_package(class_name));
}

/// A built-in loss gives way to a metric of its name, since the two cosine similarities differ in sign. Only a loss's
/// config has a reduction.
bool means_loss(const NamedConfig& named) {
  if (named.is_users) return true;
  if (!is_loss_name(named.name)) return false;
  if (!metric_registry().has_builtin(named.name) || named.options.contains("reduction")) return true;
  return is_taken_loss_name(named.name) && !named.is_builtin;
}

/// Keras would log one number for each class or output.
bool is_unaveraged(const MetricImpl& impl, const Config& options) {
  if (impl.class_name() == "R2Score")
    return options.contains("class_aggregation") && options["class_aggregation"].is_null();
  return (impl.class_name() == "F1Score" || impl.class_name() == "FBetaScore") && options["average"].is_null();
}

}  // namespace

Metric::Metric(const Config& config) {
  NamedConfig named = named_loss_or_metric(config);
  const bool has_options = config["config"].is_object();
  const bool is_class = has_options && !named.is_function;
  std::string log_name = is_class ? usual_log_name(named.name) : without_package(named.name);
  if (named.options["name"].is_string()) log_name = named.options["name"].as_string();

  // Keras 2's names for the metric.
  if (!is_taken_loss_name(named.name) && (named.name == "cosine" || named.name == "cosine_proximity"))
    named.name = "cosine_similarity";

  if (std::unique_ptr<MetricImpl> own = users_metric(named)) {
    *this = Metric(std::move(own), log_name);
    return;
  }
  // A user's function is registered as a loss, and serves as a metric too.
  const bool is_loss = means_loss(named);
  if (named.is_users && is_class && !is_taken_loss_name(named.users_name()) &&
      !is_taken_loss_name(without_package(named.name))) {
    metric_registry().refuse_users(named);
  }
  std::unique_ptr<MetricImpl> impl =
      is_loss ? std::make_unique<LossMean>(loss_for_metric(named, config)) : builtin_metric(named, is_class);

  if (is_unaveraged(*impl, named.options))
    warn(fmt::format("the metric '{}' has no average, so its log is the plain mean", log_name));

  Config saved = config;
  if (!named.is_users) {
    saved = has_options ? keras_object("keras.metrics", config["class_name"].as_string(), config["config"])
                        : Config(named.name);
  }
  if (named.is_builtin && (metric_registry().is_registered(named.name) || is_taken_loss_name(named.name)))
    saved.set(builtin_key, true);
  rule_ = metric_rule(std::move(impl), log_name, saved);
}

Metric::Metric(std::unique_ptr<MetricImpl> impl, const std::string& name) {
  if (!impl) fail("a Metric is given a null MetricImpl");
  const std::string log_name = name.empty() ? usual_log_name(impl->class_name()) : name;
  Config options = written_options(*impl);
  options.set("name", log_name);
  const Config saved = users_object(impl->class_name(), options);
  rule_ = metric_rule(std::move(impl), log_name, saved);
}

Metric Metric::of_function(const LossFunction& function, const std::string& name) {
  const Loss loss(function, {.name = name});
  return Metric(metric_rule(std::make_unique<LossMean>(loss), without_package(name), loss.config()));
}

Tensor Metric::measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  const auto place = [&] { return fmt::format("metric '{}'", name()); };
  return in_context(place, [&] {
    const Tensor sums = rule_->impl->measure(y_true, y_pred, sample_weight);
    if (!sums.defined() || sums.size() == 0) fail("measure gives no sums");
    return sums.rank() == 1 ? sums : ops::reshape(sums, {-1});
  });
}

double Metric::result(const std::vector<double>& totals) const {
  if (totals.empty()) return 0;
  const auto place = [&] { return fmt::format("metric '{}'", name()); };
  return in_context(place, [&] { return rule_->impl->result(totals); });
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
  return Metric(std::make_shared<const MetricRule>(
      MetricRule{{}, config, NamedConfig(config).name, std::make_shared<UnavailableMetric>(reason), false}));
}

Metric metric_with(const char* class_name, const std::string& name, Config::Members options) {
  options.emplace_back("name", name.empty() ? usual_log_name(class_name) : name);
  return Metric(marked_as_builtin(keras_object("keras.metrics", class_name, Config::object(std::move(options)))));
}

void register_metric(const MetricFactory& make) {
  // Losses and "acc" serve as metrics by name too, and a class must not take their place.
  const std::unique_ptr<MetricImpl> instance = make ? make() : nullptr;
  const std::string name = instance ? instance->class_name() : "";
  if (is_taken_loss_name(name) || snake_case(name) == "acc") {
    fail("the metric name '{}' is taken; give yours another, such as 'Custom>{}'", name, name);
  }
  metric_registry().add(make);
}

}  // namespace tarn
