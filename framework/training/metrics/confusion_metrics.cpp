// Metrics read from counts of true and false positives: precision, recall and the area under a curve.

#include <cmath>

#include "framework/training/losses/targets.hpp"
#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

constexpr double below_all_scores = -std::numeric_limits<double>::infinity();

/// Marks the k highest of each row; of equal scores, the first.
Tensor among_top(const Tensor& scores, int64_t k) {
  const int64_t classes = scores.shape()[-1];
  const Tensor positions = ops::arange(classes, DType::int64, scores.device());
  Tensor chosen = ops::zeros(scores.shape(), DType::boolean, scores.device());
  for (int64_t round = 0; round < std::min(k, classes); ++round) {
    const Tensor best = ops::argmax(ops::where(chosen, below_all_scores, scores));
    chosen = ops::logical_or(chosen, ops::equal(ops::expand_dims(best, -1), positions));
  }
  return chosen;
}

/// Counts the positives at one threshold.
class PositiveCounts : public MetricImpl {
 public:
  void describe(Fields& fields) override {
    fields("thresholds", thresholds_);
    fields("top_k", top_k_);
    fields("class_id", class_id_);
    if (thresholds_.size() > 1) fail("a list of thresholds is not supported; use one metric for each");
    if (top_k_ && *top_k_ < 1) fail("top_k must be at least 1, got {}", *top_k_);
  }

  Traits traits() const override {
    // A threshold of 0 is Keras's idiom for logits, and one outside (0, 1) means nothing for a probability.
    return {.is_higher_better = true,
            .labels = {LabelForm::Kind::one_hot},
            .needs_probabilities = threshold() > 0 && threshold() < 1};
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const Tensor actual = ops::not_equal(dense_targets(labels_as(traits().labels, y_true, y_pred), y_pred), 0);
    Tensor predicted = ops::greater(y_pred, threshold());
    if (top_k_) predicted = ops::logical_and(predicted, among_top(y_pred, *top_k_));
    const Tensor weights = weights_for(y_pred, sample_weight);
    const auto count = [&](const Tensor& holds) {
      Tensor terms = ops::where(holds, weights, 0);
      if (class_id_) terms = ops::take(terms, Tensor({}, std::vector{*class_id_}, terms.device()), -1);
      return ops::sum(terms);
    };
    return ops::stack({count(ops::logical_and(actual, predicted)), count(predicted), count(actual)});
  }

 protected:
  struct Counts {
    double true_positives;
    double predicted_positives;
    double actual_positives;
  };

  static Counts counts_in(const std::vector<double>& totals) {
    expect_totals(totals, 3);
    return {totals[0], totals[1], totals[2]};
  }

 private:
  double threshold() const {
    if (!thresholds_.empty()) return thresholds_[0];
    return top_k_ ? below_all_scores : 0.5;
  }

  std::vector<double> thresholds_;
  std::optional<int64_t> top_k_;
  std::optional<int64_t> class_id_;
};

class PrecisionImpl final : public PositiveCounts {
 public:
  std::string class_name() const override { return "Precision"; }
  double result(const std::vector<double>& totals) const override {
    const Counts counts = counts_in(totals);
    return ratio_or_zero(counts.true_positives, counts.predicted_positives);
  }
};

class RecallImpl final : public PositiveCounts {
 public:
  std::string class_name() const override { return "Recall"; }
  double result(const std::vector<double>& totals) const override {
    const Counts counts = counts_in(totals);
    return ratio_or_zero(counts.true_positives, counts.actual_positives);
  }
};

/// Weighted counts of the samples that score above one threshold: one point of a curve.
struct CountsAbove {
  double positives = 0;
  double negatives = 0;

  double all() const { return positives + negatives; }
};

/// Davis and Goadrich's interpolation, in which true and false positives, not precision, vary linearly.
double precision_area(CountsAbove low, CountsAbove high, double positives) {
  const double gained = low.positives - high.positives;
  const double slope = ratio_or_zero(gained, low.all() - high.all());
  const double growth = high.all() > 0 ? std::log(low.all() / high.all()) : 0;
  return ratio_or_zero(slope * (gained + (high.positives - slope * high.all()) * growth), positives);
}

/// The sums are two histograms of the scores, the positives' and then the negatives', with a bin between each two
/// thresholds. With the 3 thresholds 0, 0.5 and 1, positives that score 0.4 and 0.9 and a negative at 0.2 give
/// {1, 1, 1, 0}. Adding up from the top bin gives the ROC points (0, 0), (0, 0.5) and (1, 1), and so an area of 0.75.
class AUCImpl final : public MetricImpl {
 public:
  std::string class_name() const override { return "AUC"; }

  void describe(Fields& fields) override {
    fields("num_thresholds", options_.num_thresholds);
    fields("curve", options_.curve);
    fields("summation_method", options_.summation_method);
    fields("from_logits", options_.from_logits);
    fields("thresholds", thresholds_);
    fields.ignore({"num_labels"});
    fields.unsupported("multi_label", false);
    fields.unsupported("label_weights", nullptr);
    if (options_.num_thresholds < 2) fail("num_thresholds must be at least 2, got {}", options_.num_thresholds);
    check_thresholds_are_even();
    is_roc_ = choice_of("curve", snake_case(options_.curve), {"roc", "pr"}) == 0;
    summation_ = static_cast<Summation>(choice_of("summation_method", snake_case(options_.summation_method),
                                                  {"interpolation", "minoring", "majoring"}));
  }

  Traits traits() const override {
    return {
        .is_higher_better = true, .labels = {LabelForm::Kind::one_hot}, .needs_probabilities = !options_.from_logits};
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const int64_t bins = bin_count();
    const Tensor scores = options_.from_logits ? ops::sigmoid(y_pred) : y_pred;
    const Tensor bin = ops::clip(ops::ceil(scores * bins) - 1, 0, bins - 1);
    const Tensor is_negative = ops::equal(dense_targets(y_true, y_pred), 0);
    const Tensor index = ops::where(is_negative, bin + bins, bin).to(DType::int64);
    const Tensor weights = weights_for(y_pred, sample_weight);
    return ops::scatter_add(ops::reshape(weights, {-1}), ops::reshape(index, {-1}), 0, 2 * bins);
  }

  double result(const std::vector<double>& totals) const override {
    expect_totals(totals, 2);
    const size_t bins = totals.size() / 2;
    std::vector<CountsAbove> above(bins + 1);
    for (size_t i = bins; i-- > 0;) {
      above[i] = {above[i + 1].positives + totals[i], above[i + 1].negatives + totals[bins + i]};
    }
    double area = 0;
    for (size_t i = 0; i < bins; ++i) area += area_between(above[i], above[i + 1], above[0]);
    return area;
  }

 private:
  enum class Summation { interpolation, minoring, majoring };

  int64_t bin_count() const { return thresholds_.empty() ? options_.num_thresholds - 1 : std::ssize(thresholds_) + 1; }

  /// Keras 2 saves the inner thresholds of the even grid too, rounded to float32.
  void check_thresholds_are_even() const {
    constexpr double tolerance_in_bins = 1e-4;
    for (size_t i = 0; i < thresholds_.size(); ++i) {
      const double position = thresholds_[i] * static_cast<double>(bin_count());
      if (std::abs(position - static_cast<double>(i + 1)) > tolerance_in_bins) {
        fail("option thresholds is not supported unless they are evenly spaced; use num_thresholds");
      }
    }
  }

  /// The strip between two neighbouring thresholds.
  double area_between(CountsAbove low, CountsAbove high, CountsAbove total) const {
    const auto x = [&](CountsAbove at) {
      return is_roc_ ? ratio_or_zero(at.negatives, total.negatives) : ratio_or_zero(at.positives, total.positives);
    };
    const auto y = [&](CountsAbove at) { return ratio_or_zero(at.positives, is_roc_ ? total.positives : at.all()); };
    const double width = x(low) - x(high);
    switch (summation_) {
      case Summation::interpolation:
        return is_roc_ ? width * ((y(low) + y(high)) / 2) : precision_area(low, high, total.positives);
      case Summation::minoring: return width * std::min(y(low), y(high));
      case Summation::majoring: return width * std::max(y(low), y(high));
    }
    fail_for_enumerator(summation_);
  }

  AUCOptions options_;
  std::vector<double> thresholds_;
  bool is_roc_ = true;
  Summation summation_ = Summation::interpolation;
};

Metric at_threshold(const char* class_name, const ThresholdOptions& options) {
  return metric_with(class_name, options.name,
                     {{"thresholds", to_config(options.thresholds)},
                      {"top_k", to_config(options.top_k)},
                      {"class_id", to_config(options.class_id)}});
}

}  // namespace

void add_confusion_metrics(std::vector<MetricFactory>& table) {
  table.insert(table.end(), {make_default<PrecisionImpl>, make_default<RecallImpl>, make_default<AUCImpl>});
}

Metric Precision(const ThresholdOptions& options) { return at_threshold("Precision", options); }
Metric Recall(const ThresholdOptions& options) { return at_threshold("Recall", options); }

Metric AUC(const AUCOptions& options) {
  return metric_with("AUC", options.name,
                     {{"num_thresholds", options.num_thresholds},
                      {"curve", options.curve},
                      {"summation_method", options.summation_method},
                      {"from_logits", options.from_logits}});
}

}  // namespace tarn
