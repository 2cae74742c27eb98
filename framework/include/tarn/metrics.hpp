#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

struct MetricRule;

/// A metric by its Keras name, such as "accuracy" or that of a loss, from a Keras config, or from a function below.
/// It holds no state: `measure` gives sums for one batch, which add up over batches, and `result` reads their total.
class Metric {
 public:
  Metric(const char* name) : Metric(Config(name)) {}
  Metric(const std::string& name) : Metric(Config(name)) {}
  explicit Metric(const Config& config);
  explicit Metric(std::shared_ptr<const MetricRule> rule) : rule_(std::move(rule)) {}

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;
  double result(const std::vector<double>& totals) const;
  /// The result for one batch.
  double operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;

  const std::string& name() const;
  const Config& config() const;

  /// The same metric for one output of a model, in place of all of them.
  Metric for_output(size_t index) const;
  std::optional<size_t> output() const { return output_; }

  /// Private to tarn.
  const MetricRule& rule() const { return *rule_; }

 private:
  std::shared_ptr<const MetricRule> rule_;
  std::optional<size_t> output_;
};

struct TopKOptions {
  int64_t k = 5;
  std::string name{};
};

struct ThresholdOptions {
  std::optional<double> thresholds{};  ///< 0.5, unless `top_k` is given.
  std::optional<int64_t> top_k{};
  std::optional<int64_t> class_id{};
  std::string name{};
};

struct AUCOptions {
  int64_t num_thresholds = 200;
  std::string curve = "ROC";
  std::string summation_method = "interpolation";
  std::string name{};
  bool from_logits = false;
};

Metric TopKCategoricalAccuracy(const TopKOptions& options = {});
Metric SparseTopKCategoricalAccuracy(const TopKOptions& options = {});
Metric Precision(const ThresholdOptions& options = {});
Metric Recall(const ThresholdOptions& options = {});
Metric AUC(const AUCOptions& options = {});

}  // namespace tarn
