// The share of predictions that match their labels.

#include "framework/training/metrics/builtin_metric.hpp"

namespace tarn {
namespace {

/// Where a probability turns from no to yes.
constexpr double even_odds = 0.5;

Tensor binary_matches(const Tensor& y_true, const Tensor& y_pred, double threshold) {
  return ops::equal(dense_targets(y_true, y_pred), ops::greater(y_pred, threshold));
}

/// The true class of each row of y_pred, from class numbers or from one-hot rows.
Tensor true_classes(bool is_sparse, const Tensor& y_true, const Tensor& y_pred) {
  return is_sparse ? class_targets(y_true, y_pred) : ops::argmax(dense_targets(y_true, y_pred));
}

MetricImpl::Traits accuracy_traits(bool is_sparse) {
  return {.is_higher_better = true, .labels = {is_sparse ? LabelForm::Kind::class_numbers : LabelForm::Kind::one_hot}};
}

/// Keras's class of this name asks for exact equality.
class ExactAccuracy final : public MeanMetricImpl {
 public:
  std::string class_name() const override { return "Accuracy"; }
  Traits traits() const override { return {.is_higher_better = true}; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    return ops::equal(dense_targets(y_true, y_pred), y_pred);
  }
};

class AccuracyByShapes final : public MeanMetricImpl {
 public:
  std::string class_name() const override { return "accuracy"; }
  Traits traits() const override { return {.is_higher_better = true}; }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    if (y_pred.rank() < 2 || y_pred.shape()[-1] == 1) return binary_matches(y_true, y_pred, even_odds);
    const bool is_sparse = !compatible(y_true.shape(), y_pred.shape());
    return ops::equal(true_classes(is_sparse, y_true, y_pred), ops::argmax(y_pred));
  }
};

class BinaryAccuracyImpl final : public MeanMetricImpl {
 public:
  std::string class_name() const override { return "BinaryAccuracy"; }
  void describe(Fields& fields) override { fields("threshold", threshold_); }
  Traits traits() const override { return accuracy_traits(false); }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    return binary_matches(y_true, y_pred, threshold_);
  }

 private:
  double threshold_ = even_odds;
};

template <bool is_sparse>
class CategoricalAccuracyImpl final : public MeanMetricImpl {
 public:
  std::string class_name() const override { return is_sparse ? "SparseCategoricalAccuracy" : "CategoricalAccuracy"; }
  Traits traits() const override { return accuracy_traits(is_sparse); }
  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    return ops::equal(true_classes(is_sparse, y_true, y_pred), ops::argmax(y_pred));
  }
};

/// A class counts if fewer than k others score higher, so ties at the edge are all in.
template <bool is_sparse>
class TopKAccuracyImpl final : public MeanMetricImpl {
 public:
  std::string class_name() const override {
    return is_sparse ? "SparseTopKCategoricalAccuracy" : "TopKCategoricalAccuracy";
  }

  void describe(Fields& fields) override {
    fields("k", k_);
    fields.unsupported("from_sorted_ids", false);
    if (k_ < 1) fail("k must be at least 1, got {}", k_);
  }

  Traits traits() const override { return accuracy_traits(is_sparse); }

  Tensor values(const Tensor& y_true, const Tensor& y_pred) const override {
    const Tensor classes = ops::expand_dims(true_classes(is_sparse, y_true, y_pred), -1);
    const Tensor own_score = ops::take_along_axis(y_pred, classes, -1);
    const Tensor higher_scores = ops::sum(ops::greater(y_pred, own_score).to(y_pred.dtype()), -1);
    return ops::less(higher_scores, k_);
  }

 private:
  int64_t k_ = TopKOptions().k;
};

}  // namespace

void add_accuracy_metrics(std::vector<MetricFactory>& table) {
  table.insert(table.end(), {make_default<ExactAccuracy>, make_default<BinaryAccuracyImpl>,
                             make_default<CategoricalAccuracyImpl<false>>, make_default<CategoricalAccuracyImpl<true>>,
                             make_default<TopKAccuracyImpl<false>>, make_default<TopKAccuracyImpl<true>>});
}

std::unique_ptr<MetricImpl> accuracy_by_shapes() { return std::make_unique<AccuracyByShapes>(); }

Metric TopKCategoricalAccuracy(const TopKOptions& options) {
  return metric_with("TopKCategoricalAccuracy", options.name, {{"k", options.k}});
}

Metric SparseTopKCategoricalAccuracy(const TopKOptions& options) {
  return metric_with("SparseTopKCategoricalAccuracy", options.name, {{"k", options.k}});
}

}  // namespace tarn
