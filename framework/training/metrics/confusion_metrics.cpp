// Precision, recall and the area under a curve.

#include <cmath>

#include "framework/training/rules.hpp"

namespace tarn {
namespace {

using namespace ops;

double ratio(double part, double whole) { return whole == 0 ? 0 : part / whole; }

/// The k highest of each row; of equal scores, the first.
Tensor among_top(const Tensor& scores, int64_t k) {
  const Tensor positions = arange(scores.shape()[-1], DType::int64, scores.device());
  Tensor chosen = zeros(scores.shape(), DType::boolean, scores.device());
  for (int64_t round = 0; round < std::min(k, scores.shape()[-1]); ++round) {
    const Tensor best = argmax(where(chosen, -std::numeric_limits<double>::infinity(), scores));
    chosen = logical_or(chosen, equal(expand_dims(best, -1), positions));
  }
  return chosen;
}

/// The sums are: true positives, predicted positives, actual positives.
void bind_counts(Fields& fields, MetricRule& rule, size_t divisor) {
  std::vector<double> thresholds;
  std::optional<int64_t> top_k;
  std::optional<int64_t> class_id;
  fields("thresholds", thresholds);
  fields("top_k", top_k);
  fields("class_id", class_id);
  if (thresholds.size() > 1) fail("a list of thresholds is not supported; use one metric for each");
  if (top_k && *top_k < 1) fail("top_k must be at least 1, got {}", *top_k);
  const double threshold = !thresholds.empty() ? thresholds[0] : top_k ? -std::numeric_limits<double>::infinity() : 0.5;
  rule.labels = {LabelForm::Kind::one_hot};
  // A threshold of 0 is Keras's idiom for logits, and one outside (0, 1) means nothing for a probability.
  rule.needs_probabilities = threshold > 0 && threshold < 1;
  rule.measure = [=](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
    const Tensor actual = not_equal(dense_targets(y_true, y_pred), 0);
    Tensor predicted = greater(y_pred, threshold);
    if (top_k) predicted = logical_and(predicted, among_top(y_pred, *top_k));
    const Tensor weights = weights_for(y_pred, sample_weight);
    const auto count = [&](const Tensor& holds) {
      const Tensor terms = where(holds, weights, 0);
      return sum(class_id ? take(terms, Tensor({}, std::vector{*class_id}, terms.device()), -1) : terms);
    };
    return stack({count(logical_and(actual, predicted)), count(predicted), count(actual)});
  };
  rule.result = [divisor](const std::vector<double>& totals) { return ratio(totals[0], totals[divisor]); };
}

/// Weighted counts of the samples that score above one threshold.
struct Above {
  double positives = 0;
  double negatives = 0;

  double all() const { return positives + negatives; }
};

/// Davis and Goadrich's interpolation, in which true and false positives, not precision, vary linearly.
double precision_area(Above low, Above high, double positives) {
  const double gained = low.positives - high.positives;
  const double slope = ratio(gained, low.all() - high.all());
  const double growth = high.all() > 0 ? std::log(low.all() / high.all()) : 0;
  return ratio(slope * (gained + (high.positives - slope * high.all()) * growth), positives);
}

/// `bins` holds the positives' histogram and then the negatives'.
double area_under_curve(const std::vector<double>& bins, bool is_roc, int summation) {
  const size_t count = bins.size() / 2;
  std::vector<Above> above(count + 1);
  for (size_t i = count; i-- > 0;)
    above[i] = {above[i + 1].positives + bins[i], above[i + 1].negatives + bins[count + i]};
  const Above total = above[0];
  const auto x = [&](Above at) {
    return is_roc ? ratio(at.negatives, total.negatives) : ratio(at.positives, total.positives);
  };
  const auto y = [&](Above at) { return ratio(at.positives, is_roc ? total.positives : at.all()); };
  double area = 0;
  for (size_t i = 0; i < count; ++i) {
    const Above low = above[i];
    const Above high = above[i + 1];
    const double heights[] = {(y(low) + y(high)) / 2, std::min(y(low), y(high)), std::max(y(low), y(high))};
    area += !is_roc && summation == 0 ? precision_area(low, high, total.positives)
                                      : (x(low) - x(high)) * heights[summation];
  }
  return area;
}

}  // namespace

void bind_precision(Fields& fields, MetricRule& rule) { bind_counts(fields, rule, 1); }
void bind_recall(Fields& fields, MetricRule& rule) { bind_counts(fields, rule, 2); }

void bind_auc(Fields& fields, MetricRule& rule) {
  AUCOptions o;
  std::vector<double> thresholds;
  fields("num_thresholds", o.num_thresholds);
  fields("curve", o.curve);
  fields("summation_method", o.summation_method);
  fields("from_logits", o.from_logits);
  fields("thresholds", thresholds);
  fields.ignore({"num_labels"});
  fields.unsupported("multi_label", false);
  fields.unsupported("label_weights", nullptr);
  if (o.num_thresholds < 2) fail("num_thresholds must be at least 2, got {}", o.num_thresholds);
  const int64_t bins = thresholds.empty() ? o.num_thresholds - 1 : std::ssize(thresholds) + 1;
  for (size_t i = 0; i < thresholds.size(); ++i) {
    // Keras 2 saves the even grid too.
    if (std::abs(thresholds[i] * static_cast<double>(bins) - static_cast<double>(i + 1)) > 1e-4) {
      fail("option thresholds is not supported unless they are evenly spaced; use num_thresholds");
    }
  }
  const bool is_roc = choice_of("curve", snake_case(o.curve), {"roc", "pr"}) == 0;
  const int summation =
      choice_of("summation_method", snake_case(o.summation_method), {"interpolation", "minoring", "majoring"});

  rule.labels = {LabelForm::Kind::one_hot};
  rule.needs_probabilities = !o.from_logits;
  rule.measure = [bins, from_logits = o.from_logits](const Tensor& y_true, const Tensor& y_pred,
                                                     const Tensor& sample_weight) {
    const Tensor bin = clip(ceil((from_logits ? sigmoid(y_pred) : y_pred) * bins) - 1, 0, bins - 1);
    const Tensor place = where(equal(dense_targets(y_true, y_pred), 0), bin + bins, bin).to(DType::int64);
    return scatter_add(reshape(weights_for(y_pred, sample_weight), {-1}), reshape(place, {-1}), 0, 2 * bins);
  };
  rule.result = [=](const std::vector<double>& totals) { return area_under_curve(totals, is_roc, summation); };
}

}  // namespace tarn
