// The four counts of a confusion matrix, and the best operating point that meets a demand.

#include <tarn/task_metrics.hpp>

#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

template <bool is_true, bool is_positive>
class ConfusionCount final : public MetricImpl {
 public:
  std::string class_name() const override {
    return fmt::format("{}{}", is_true ? "True" : "False", is_positive ? "Positives" : "Negatives");
  }

  void describe(Fields& fields) override {
    fields("thresholds", thresholds_);
    if (thresholds_.size() > 1) fail("a list of thresholds is not supported; use one metric for each");
  }

  Traits traits() const override {
    return {.is_higher_better = is_true,
            .labels = {LabelForm::Kind::one_hot},
            .needs_probabilities = threshold() > 0 && threshold() < 1};
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const Tensor predicted = ops::greater(y_pred, threshold());
    const Tensor actual = ops::not_equal(dense_targets(y_true, y_pred), 0);
    const Tensor holds = (is_positive ? predicted : !predicted) && (is_true == is_positive ? actual : !actual);
    return ops::sum(ops::where(holds, weights_for(y_pred, sample_weight), 0));
  }

  double result(const std::vector<double>& totals) const override { return totals.at(0); }

 private:
  double threshold() const { return thresholds_.empty() ? 0.5 : thresholds_[0]; }

  std::vector<double> thresholds_;
};

/// Sensitivity is another word for recall.
enum class Rate { precision, recall, sensitivity, specificity };

std::string name_of_rate(Rate rate) {
  switch (rate) {
    case Rate::precision: return "Precision";
    case Rate::recall: return "Recall";
    case Rate::sensitivity: return "Sensitivity";
    case Rate::specificity: return "Specificity";
  }
  fail_for_enumerator(rate);
}

/// The sums are two histograms, the positives' and then the negatives', of how many thresholds a score exceeds.
template <Rate wanted, Rate demanded>
class OperatingPoint final : public MetricImpl {
 public:
  std::string class_name() const override { return name_of_rate(wanted) + "At" + name_of_rate(demanded); }

  void describe(Fields& fields) override {
    constexpr int64_t most_thresholds = 1 << 20;
    const std::string key = lowered(name_of_rate(demanded));
    fields.required(key, least_);
    fields("num_thresholds", options_.num_thresholds);
    fields("class_id", options_.class_id);
    if (!(least_ >= 0 && least_ <= 1)) fail("{} must be from 0 to 1, got {}", key, least_);
    if (options_.num_thresholds < 1 || options_.num_thresholds > most_thresholds) {
      fail("num_thresholds must be from 1 to {}, got {}", most_thresholds, options_.num_thresholds);
    }
  }

  Traits traits() const override {
    return {.is_higher_better = true, .labels = {LabelForm::Kind::one_hot}, .needs_probabilities = true};
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const auto counted = [&](const Tensor& all) {
      if (!options_.class_id) return ops::reshape(all, {-1});
      return ops::reshape(ops::take(all, Tensor({}, std::vector{*options_.class_id}, all.device()), -1), {-1});
    };
    const int64_t thresholds = options_.num_thresholds;
    const Tensor scores = ops::clip(counted(y_pred), 0, 1);
    // A lone threshold is 0.5. Several go from 0 to 1.
    const Tensor exceeded = thresholds == 1 ? ops::greater(scores, 0.5) : ops::ceil(scores * (thresholds - 1));
    const Tensor bin = exceeded.to(DType::int64);
    const Tensor index = ops::where(ops::equal(counted(dense_targets(y_true, y_pred)), 0), bin + thresholds + 1, bin);
    return ops::scatter_add(counted(weights_for(y_pred, sample_weight)), index, 0, 2 * (thresholds + 1));
  }

  double result(const std::vector<double>& totals) const override {
    expect_totals(totals, 4);
    const size_t bins = totals.size() / 2;
    Counts all;
    for (size_t bin = 0; bin < bins; ++bin) all = {all.positives + totals[bin], all.negatives + totals[bins + bin]};
    double best = 0;
    Counts above;
    for (size_t bin = bins - 1; bin > 0; --bin) {
      above = {above.positives + totals[bin], above.negatives + totals[bins + bin]};
      // In float32, as Keras compares them: 7 of 10 must meet a demand of 0.7.
      if (static_cast<float>(rate_of(demanded, above, all)) >= static_cast<float>(least_))
        best = std::max(best, rate_of(wanted, above, all));
    }
    return best;
  }

 private:
  struct Counts {
    double positives = 0;
    double negatives = 0;
  };

  static double rate_of(Rate rate, const Counts& above, const Counts& all) {
    if (rate == Rate::precision) return ratio_or_zero(above.positives, above.positives + above.negatives);
    if (rate == Rate::specificity) return ratio_or_zero(all.negatives - above.negatives, all.negatives);
    return ratio_or_zero(above.positives, all.positives);
  }

  double least_ = 0;
  OperatingPointOptions options_;
};

Metric at_operating_point(const char* class_name, const char* key, double least, const OperatingPointOptions& options) {
  return metric_with(
      class_name, options.name,
      {{key, least}, {"num_thresholds", options.num_thresholds}, {"class_id", to_config(options.class_id)}});
}

}  // namespace

void add_threshold_metrics(std::vector<MetricFactory>& table) {
  table.insert(table.end(), {make_default<ConfusionCount<true, true>>, make_default<ConfusionCount<true, false>>,
                             make_default<ConfusionCount<false, true>>, make_default<ConfusionCount<false, false>>,
                             make_default<OperatingPoint<Rate::precision, Rate::recall>>,
                             make_default<OperatingPoint<Rate::recall, Rate::precision>>,
                             make_default<OperatingPoint<Rate::sensitivity, Rate::specificity>>,
                             make_default<OperatingPoint<Rate::specificity, Rate::sensitivity>>});
}

Metric PrecisionAtRecall(double recall, const OperatingPointOptions& options) {
  return at_operating_point("PrecisionAtRecall", "recall", recall, options);
}

Metric RecallAtPrecision(double precision, const OperatingPointOptions& options) {
  return at_operating_point("RecallAtPrecision", "precision", precision, options);
}

Metric SensitivityAtSpecificity(double specificity, const OperatingPointOptions& options) {
  return at_operating_point("SensitivityAtSpecificity", "specificity", specificity, options);
}

Metric SpecificityAtSensitivity(double sensitivity, const OperatingPointOptions& options) {
  return at_operating_point("SpecificityAtSensitivity", "sensitivity", sensitivity, options);
}

}  // namespace tarn
