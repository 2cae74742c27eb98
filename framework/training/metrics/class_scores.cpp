// Metrics that score each class, and then average: the F-scores, and intersection over union.

#include <tarn/task_metrics.hpp>

#include "autograd/ops/indices.hpp"
#include "framework/training/losses/targets.hpp"
#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

/// One class's weighted counts. The sums of these metrics are three rows of them, with a column for each class.
struct ClassCounts {
  double both = 0;
  double predicted = 0;
  double actual = 0;
};

std::vector<ClassCounts> counts_by_class(const std::vector<double>& totals) {
  expect_totals(totals, 3);
  const size_t classes = totals.size() / 3;
  std::vector<ClassCounts> counts;
  for (size_t i = 0; i < classes; ++i) counts.push_back({totals[i], totals[classes + i], totals[2 * classes + i]});
  return counts;
}

template <bool has_beta>
class FScoreImpl final : public MetricImpl {
 public:
  std::string class_name() const override { return has_beta ? "FBetaScore" : "F1Score"; }

  void describe(Fields& fields) override {
    fields("average", options_.average);
    if (has_beta) fields("beta", options_.beta);
    fields("threshold", options_.threshold);
    average_ =
        static_cast<Average>(choice_of("average", options_.average.value_or("macro"), {"micro", "macro", "weighted"}));
    if (!(options_.beta > 0)) fail("beta must be above 0, got {}", options_.beta);
    const double threshold = options_.threshold.value_or(1);
    if (!(threshold > 0 && threshold <= 1)) fail("threshold must be above 0 and at most 1, got {}", threshold);
  }

  Traits traits() const override {
    return {.is_higher_better = true,
            .labels = {LabelForm::Kind::one_hot},
            .needs_probabilities = options_.threshold.has_value()};
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    constexpr double least_positive_score = 1e-9;  // So that a row of zeros predicts no class.
    if (y_pred.rank() < 2) fail("the model's output has shape {}; expected a batch axis and classes", y_pred.shape());
    const Tensor actual = dense_targets(labels_as(traits().labels, y_true, y_pred), y_pred);
    const Tensor is_predicted = options_.threshold ? ops::greater(y_pred, *options_.threshold)
                                                   : ops::greater_equal(y_pred, ops::max(y_pred, -1, true)) &&
                                                         ops::greater(ops::abs(y_pred), least_positive_score);
    const Tensor predicted = is_predicted.to(y_pred.dtype());
    const Tensor weights = weights_for(y_pred, sample_weight);
    const auto count = [&](const Tensor& holds) {
      return ops::sum(ops::reshape(holds * weights, {-1, y_pred.shape()[-1]}), 0);
    };
    return ops::stack({count(actual * predicted), count(predicted), count(actual)});
  }

  double result(const std::vector<double>& totals) const override {
    const std::vector<ClassCounts> classes = counts_by_class(totals);
    ClassCounts all;
    double plain_sum = 0;
    double weighted_sum = 0;
    for (const ClassCounts& counts : classes) {
      all = {all.both + counts.both, all.predicted + counts.predicted, all.actual + counts.actual};
      plain_sum += score(counts);
      weighted_sum += score(counts) * counts.actual;
    }
    switch (average_) {
      case Average::micro: return score(all);
      case Average::macro: return plain_sum / static_cast<double>(classes.size());
      case Average::weighted: return ratio_or_zero(weighted_sum, all.actual);
    }
    fail_for_enumerator(average_);
  }

 private:
  enum class Average { micro, macro, weighted };

  double score(const ClassCounts& counts) const {
    const double recall_weight = options_.beta * options_.beta;
    return ratio_or_zero((1 + recall_weight) * counts.both, recall_weight * counts.actual + counts.predicted);
  }

  FScoreOptions options_;
  Average average_ = Average::macro;
};

class IoUBase : public MetricImpl {
 public:
  double result(const std::vector<double>& totals) const override {
    const std::vector<ClassCounts> classes = counts_by_class(totals);
    double total = 0;
    double present = 0;
    const auto add = [&](const ClassCounts& counts) {
      const double either = counts.predicted + counts.actual - counts.both;
      total += ratio_or_zero(counts.both, either);
      present += either > 0 ? 1 : 0;
    };
    if (options_.target_class_ids.empty()) std::ranges::for_each(classes, add);
    for (const int64_t id : options_.target_class_ids) add(classes.at(id));
    return ratio_or_zero(total, present);
  }

 protected:
  void check_target_classes() const {
    for (const int64_t id : options_.target_class_ids)
      in_context("target_class_ids", [&] { checked_index(id, options_.num_classes); });
  }

  /// Both are int64 class numbers. As in Keras, a position counts only if both name a class.
  Tensor count(const Tensor& actual, const Tensor& predicted, const Tensor& sample_weight) const {
    const int64_t classes = options_.num_classes;
    const auto is_class = [&](const Tensor& ids) { return ops::greater_equal(ids, 0) && ops::less(ids, classes); };
    Tensor counts = is_class(actual) && is_class(predicted);
    if (options_.ignore_class) counts = counts && ops::not_equal(actual, *options_.ignore_class);
    const Tensor weights = weights_for(actual.to(DType::float32), sample_weight);
    const auto histogram = [&](const Tensor& ids, const Tensor& is_counted) {
      return ops::scatter_add(ops::reshape(ops::where(is_counted, weights, 0), {-1}),
                              ops::reshape(ops::where(is_counted, ids, 0), {-1}), 0, classes);
    };
    return ops::stack({histogram(actual, counts && ops::equal(actual, predicted)), histogram(predicted, counts),
                       histogram(actual, counts)});
  }

  IoUOptions options_;
};

template <bool is_one_hot, bool is_mean>
class IoUImpl final : public IoUBase {
 public:
  IoUImpl() {
    options_.sparse_y_true = !is_one_hot;
    options_.sparse_y_pred = !is_one_hot;
  }

  std::string class_name() const override {
    return fmt::format("{}{}IoU", is_one_hot ? "OneHot" : "", is_mean ? "Mean" : "");
  }

  void describe(Fields& fields) override {
    constexpr int64_t most_classes = 1 << 20;
    fields.required("num_classes", options_.num_classes);
    if (!is_mean) fields.required("target_class_ids", options_.target_class_ids);
    fields("ignore_class", options_.ignore_class);
    if (!is_one_hot) fields("sparse_y_true", options_.sparse_y_true);
    fields("sparse_y_pred", options_.sparse_y_pred);
    fields("axis", options_.axis);
    if (options_.num_classes < 1 || options_.num_classes > most_classes)
      fail("num_classes must be from 1 to {}, got {}", most_classes, options_.num_classes);
    if (!is_mean && options_.target_class_ids.empty()) fail("target_class_ids needs at least one class");
    check_target_classes();
  }

  Traits traits() const override {
    Traits found{.is_higher_better = true};
    if (!options_.sparse_y_pred)
      found.labels = {options_.sparse_y_true ? LabelForm::Kind::class_numbers : LabelForm::Kind::one_hot,
                      options_.axis};
    return found;
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    const int64_t axis = options_.axis;
    const bool has_scores =
        !options_.sparse_y_pred ||
        (y_pred.rank() > 1 && y_pred.shape()[axis] == options_.num_classes && y_true.size() < y_pred.size());
    const Tensor predicted = has_scores ? ops::argmax(y_pred, axis) : as_indices(y_pred);
    const Tensor actual = options_.sparse_y_true ? as_indices(y_true) : ops::argmax(y_true, axis);
    if (actual.size() != predicted.size()) {
      fail("the labels have shape {} and the output {}; expected one label for each predicted class", y_true.shape(),
           y_pred.shape());
    }
    return count(view_as(actual, predicted.shape()), predicted, sample_weight);
  }
};

class BinaryIoUImpl final : public IoUBase {
 public:
  BinaryIoUImpl() { options_ = {.num_classes = 2, .target_class_ids = {0, 1}}; }

  std::string class_name() const override { return "BinaryIoU"; }

  void describe(Fields& fields) override {
    fields("target_class_ids", options_.target_class_ids);
    fields("threshold", threshold_);
    check_target_classes();
  }

  Traits traits() const override {
    return {.is_higher_better = true,
            .labels = {LabelForm::Kind::one_hot},
            .needs_probabilities = threshold_ > 0 && threshold_ < 1};
  }

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
    return count(as_indices(dense_targets(y_true, y_pred)), ops::greater_equal(y_pred, threshold_).to(DType::int64),
                 sample_weight);
  }

 private:
  double threshold_ = BinaryIoUOptions().threshold;
};

Config::Members iou_keys(const IoUOptions& o) {
  return {{"num_classes", o.num_classes},
          {"ignore_class", to_config(o.ignore_class)},
          {"sparse_y_true", o.sparse_y_true},
          {"sparse_y_pred", o.sparse_y_pred},
          {"axis", o.axis}};
}

}  // namespace

void add_class_score_metrics(std::vector<MetricFactory>& table) {
  table.insert(table.end(),
               {make_default<FScoreImpl<false>>, make_default<FScoreImpl<true>>, make_default<IoUImpl<false, false>>,
                make_default<IoUImpl<false, true>>, make_default<IoUImpl<true, false>>,
                make_default<IoUImpl<true, true>>, make_default<BinaryIoUImpl>});
}

Metric F1Score(const FScoreOptions& options) {
  if (options.beta != 1) fail("F1Score has a beta of 1; use FBetaScore for {}", options.beta);
  return metric_with("F1Score", options.name,
                     {{"average", to_config(options.average)}, {"threshold", to_config(options.threshold)}});
}

Metric FBetaScore(const FScoreOptions& options) {
  return metric_with(
      "FBetaScore", options.name,
      {{"average", to_config(options.average)}, {"beta", options.beta}, {"threshold", to_config(options.threshold)}});
}

Metric IoU(const IoUOptions& options) {
  Config::Members keys = iou_keys(options);
  keys.emplace_back("target_class_ids", to_config(options.target_class_ids));
  return metric_with("IoU", options.name, keys);
}

Metric MeanIoU(const IoUOptions& options) {
  if (!options.target_class_ids.empty()) fail("MeanIoU averages over all classes; use IoU for target_class_ids");
  return metric_with("MeanIoU", options.name, iou_keys(options));
}

Metric BinaryIoU(const BinaryIoUOptions& options) {
  return metric_with("BinaryIoU", options.name,
                     {{"target_class_ids", to_config(options.target_class_ids)}, {"threshold", options.threshold}});
}

}  // namespace tarn
