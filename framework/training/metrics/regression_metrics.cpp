// Metrics of the error, y_pred - y_true, that are no loss.

#include <cmath>

#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

class RootMeanSquaredErrorImpl final : public MeanMetricImpl {
 public:
  std::string class_name() const override { return "RootMeanSquaredError"; }
  Traits traits() const override { return {.is_higher_better = false, .labels = {LabelForm::Kind::values}}; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    return squared_error_.rule().values(y_true, y_pred);
  }
  double result(const std::vector<double>& totals) const override { return std::sqrt(MeanMetricImpl::result(totals)); }

 private:
  Loss squared_error_ = "mse";
};

}  // namespace

void add_regression_metrics(std::vector<MetricFactory>& table) {
  table.emplace_back(make_default<RootMeanSquaredErrorImpl>);
}

}  // namespace tarn
