#pragma once

#include <tarn/config.hpp>
#include <tarn/losses.hpp>
#include <tarn/metric_impl.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

struct MetricRule;

/// A metric by its name, such as "accuracy" or that of a loss, from a Keras config, from a function below, from a
/// MetricImpl of your own, or from a lambda. It holds no state: `measure` gives sums for one batch, which add up over
/// batches, and `result` reads their total.
class Metric {
 public:
  Metric(const char* name) : Metric(Config(name)) {}
  Metric(const std::string& name) : Metric(Config(name)) {}
  explicit Metric(const Config& config);
  /// Keeps a copy of `impl`, so later changes to the original have no effect. `name` is for the logs.
  template <std::derived_from<MetricImpl> Impl>
  Metric(Impl impl, const std::string& name = {}) : Metric(std::make_unique<Impl>(std::move(impl)), name) {}
  explicit Metric(std::unique_ptr<MetricImpl> impl, const std::string& name = {});
  /// The weighted mean of function(y_true, y_pred), which is called and saved as a Loss's lambda is.
  template <PerSampleFunction Function>
  Metric(Function function, const std::string& name = "lambda") : Metric(of_function(std::move(function), name)) {}
  /// For tarn's own use.
  explicit Metric(std::shared_ptr<const MetricRule> rule) : rule_(std::move(rule)) {}

  /// The vector of one batch's sums.
  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;
  /// From the total of such vectors. It is 0 for no totals.
  double result(const std::vector<double>& totals) const;
  /// The result for one batch.
  double operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;

  /// The name in the logs.
  const std::string& name() const;
  /// A name, or an object in Keras's form.
  const Config& config() const;

  /// The same metric for one output of a model, in place of all of them.
  Metric for_output(size_t index) const;
  std::optional<size_t> output() const { return output_; }

  /// For tarn's own use.
  const MetricRule& rule() const { return *rule_; }

 private:
  static Metric of_function(const LossFunction& function, const std::string& name);

  std::shared_ptr<const MetricRule> rule_;
  std::optional<size_t> output_;
};

struct TopKOptions {
  int64_t k = 5;
  std::string name{};
};

struct ThresholdOptions {
  std::optional<double> thresholds{};  ///< 0.5, unless `top_k` is given.
  std::optional<int64_t> top_k{};      ///< Only the k highest scores of a row can be positives.
  std::optional<int64_t> class_id{};   ///< Counts only this entry of the last axis.
  std::string name{};
};

struct AUCOptions {
  int64_t num_thresholds = 200;
  std::string curve = "ROC";                       ///< Or "PR", for precision over recall.
  std::string summation_method = "interpolation";  ///< Or "minoring" or "majoring".
  std::string name{};
  bool from_logits = false;
};

/// The share of samples whose class, given as a one-hot row, has fewer than k others scoring higher.
Metric TopKCategoricalAccuracy(const TopKOptions& options = {});
/// The same for class numbers.
Metric SparseTopKCategoricalAccuracy(const TopKOptions& options = {});
/// True positives over predicted positives.
Metric Precision(const ThresholdOptions& options = {});
/// True positives over actual positives.
Metric Recall(const ThresholdOptions& options = {});
/// The area under a curve, through `num_thresholds` evenly spaced thresholds.
Metric AUC(const AUCOptions& options = {});

}  // namespace tarn
