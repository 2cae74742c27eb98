#include <tarn/metric_impl.hpp>

#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {

Tensor MetricImpl::dense_targets(const Tensor& y_true, const Tensor& y_pred) {
  return tarn::dense_targets(y_true, y_pred);
}

Tensor MetricImpl::class_targets(const Tensor& y_true, const Tensor& y_pred, int64_t axis) {
  return tarn::class_targets(y_true, y_pred, axis);
}

Tensor MetricImpl::weights_for(const Tensor& values, const Tensor& sample_weight) {
  return tarn::weights_for(values, sample_weight);
}

Tensor MeanMetricImpl::measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const {
  Tensor terms = values(y_true, y_pred).to(y_pred.dtype());
  // One value for the whole batch counts once for each of its samples.
  const bool is_batch_mean = terms.rank() == 0 && y_pred.rank() > 0 && !sample_weight.defined();
  if (is_batch_mean) terms = ops::broadcast_to(terms, {y_pred.shape()[0]});
  Tensor weights = weights_for(terms, sample_weight);
  if (const Tensor mask = mask_for(terms, y_pred); mask.defined()) {
    terms = ops::where(mask, terms, 0);
    weights = ops::where(mask, weights, 0);
  }
  return ops::stack({ops::sum(terms * weights), ops::sum(weights)});
}

double MeanMetricImpl::result(const std::vector<double>& totals) const {
  expect_totals(totals, 2);
  return ratio_or_zero(totals[0], totals[1]);
}

}  // namespace tarn
