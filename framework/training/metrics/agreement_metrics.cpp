// How well predicted numbers follow their targets: R2, the correlations, the cosine and log-cosh.

#include <tarn/task_metrics.hpp>

#include <cmath>

#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

/// The sums are five rows with a column for each output: the samples, their weights, and the weighted sums of y, of y^2
/// and of the squared errors.
class R2ScoreImpl final : public MetricImpl {
 public:
  std::string class_name() const override { return "R2Score"; }

  void describe(Fields& fields) override {
    fields("class_aggregation", options_.class_aggregation);
    fields("num_regressors", options_.num_regressors);
    weighs_by_variance_ = choice_of("class_aggregation", options_.class_aggregation,
                                    {"uniform_average", "variance_weighted_average"}) == 1;
    if (options_.num_regressors < 0) fail("num_regressors must not be negative, got {}", options_.num_regressors);
  }

  Traits traits() const override { return {.is_higher_better = true, .labels = {LabelForm::Kind::values}}; }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    // The deviations come from a difference of sums, which float32 would lose beside a large mean.
    const Shape columns{-1, y_pred.rank() > 1 ? y_pred.shape()[-1] : 1};
    const auto wide = [&](const Tensor& x) { return ops::reshape(x.to(DType::float64), columns); };
    const Tensor y = wide(dense_targets(y_true, y_pred));
    const Tensor weights = wide(weights_for(y_pred, sample_weight));
    return ops::sum(
        ops::stack({ops::ones_like(y), weights, weights * y, weights * y * y, weights * ops::square(y - wide(y_pred))}),
        1);
  }

  double result(const std::vector<double>& totals) const override {
    enum Row { samples, weights, sums, squares, errors, row_count };
    expect_totals(totals, row_count);
    const size_t outputs = totals.size() / row_count;
    double total = 0;
    double divisor = 0;
    for (size_t i = 0; i < outputs; ++i) {
      const auto at = [&](size_t row) { return totals[row * outputs + i]; };
      const double deviations = at(squares) - ratio_or_zero(at(sums) * at(sums), at(weights));
      const double weight = weighs_by_variance_ ? deviations : 1;
      total += weight * (deviations > 0 ? 1 - at(errors) / deviations : 0);
      divisor += weight;
    }
    const double score = ratio_or_zero(total, divisor);
    // Keras counts every element as a sample.
    const double freedom = totals[samples] * static_cast<double>(outputs) - 1;
    const auto regressors = static_cast<double>(options_.num_regressors);
    return regressors > 0 && regressors < freedom ? 1 - (1 - score) * freedom / (freedom - regressors) : score;
  }

 private:
  R2Options options_;
  bool weighs_by_variance_ = false;
};

/// A mean of one number for each row along an axis, of which more is better.
class RowAgreement : public MeanMetricImpl {
 public:
  void describe(Fields& fields) override { fields("axis", axis_); }
  Traits traits() const override { return {.is_higher_better = true, .labels = {LabelForm::Kind::values}}; }

 protected:
  Tensor covariances(const Tensor& y, const Tensor& p) const {
    if (p.shape().resolve_axis(axis_) == 0 || p.shape()[axis_] < 2) {
      fail("the correlation is within each sample, and needs several outputs along its axis; got shape {}", p.shape());
    }
    return ops::mean((y - ops::mean(y, axis_, true)) * (p - ops::mean(p, axis_, true)), axis_);
  }

  int64_t axis_ = -1;
};

class PearsonImpl final : public RowAgreement {
 public:
  std::string class_name() const override { return "PearsonCorrelation"; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    const Tensor y = dense_targets(y_true, y_pred);
    return covariances(y, y_pred) / (ops::sqrt(ops::var(y, axis_)) * ops::sqrt(ops::var(y_pred, axis_)));
  }
};

class ConcordanceImpl final : public RowAgreement {
 public:
  std::string class_name() const override { return "ConcordanceCorrelation"; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    const Tensor y = dense_targets(y_true, y_pred);
    const Tensor offset = ops::mean(y, axis_) - ops::mean(y_pred, axis_);
    return 2 * covariances(y, y_pred) /
           (ops::var(y, axis_) + ops::var(y_pred, axis_) + ops::square(offset) + keras_epsilon);
  }
};

class CosineSimilarityImpl final : public RowAgreement {
 public:
  std::string class_name() const override { return "CosineSimilarity"; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override { return cosines(y_true, y_pred, axis_); }
};

class LogCoshErrorImpl final : public MeanMetricImpl {
 public:
  std::string class_name() const override { return "LogCoshError"; }
  Traits traits() const override { return {.is_higher_better = false, .labels = {LabelForm::Kind::values}}; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override { return log_cosh_errors(y_true, y_pred); }
};

}  // namespace

void add_agreement_metrics(std::vector<MetricFactory>& table) {
  table.insert(table.end(), {make_default<R2ScoreImpl>, make_default<PearsonImpl>, make_default<ConcordanceImpl>,
                             make_default<CosineSimilarityImpl>, make_default<LogCoshErrorImpl>});
}

Metric R2Score(const R2Options& options) {
  return metric_with("R2Score", options.name,
                     {{"class_aggregation", options.class_aggregation}, {"num_regressors", options.num_regressors}});
}

}  // namespace tarn
