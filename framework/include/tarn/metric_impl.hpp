#pragma once

// The base classes of all metrics, the built-in ones too.

#include <tarn/fields.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

/// The targets that a loss or metric computes with. In a model, class numbers and one-hot rows are each converted for
/// a loss or metric that wants the other.
struct LabelForm {
  enum class Kind {
    any,            ///< No conversion of its own. A metric gets the labels as the loss gets them.
    class_numbers,  ///< The output's shape without `axis`.
    one_hot,        ///< The output's shape, with the classes along `axis`.
    values          ///< The output's shape, with any numbers.
  };
  Kind kind = Kind::any;
  int64_t axis = -1;

  bool has_classes() const { return kind == Kind::class_numbers || kind == Kind::one_hot; }
};

/// A metric whose state is a fixed number of sums, such as counts or a confusion matrix. `measure` gives one batch's
/// sums in ordinary ops. tarn adds them up in float64 over batches and ranks, keeps them in checkpoints, resets them
/// for each epoch, and hands the totals to `result`.
///
///     class Bias final : public MetricImpl {
///      public:
///       std::string class_name() const override { return "Bias"; }
///       Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override {
///         const Tensor weights = weights_for(y_pred, sample_weight);
///         return ops::stack({ops::sum(y_pred * weights), ops::sum(dense_targets(y_true, y_pred) * weights)});
///       }
///       double result(const std::vector<double>& totals) const override { return totals[0] / totals[1]; }
///     };
///     model.compile({.loss = "mse", .metrics = {Bias()}});
///
/// A captured step calls `measure` once and replays its ops, so a number that changes must come from a Variable.
class MetricImpl {
 public:
  struct Traits {
    /// For callbacks that monitor the metric. Without it, they guess from the name and warn.
    std::optional<bool> is_higher_better{};
    LabelForm labels{};
    /// If the loss has `from_logits`, the metric gets the sigmoid or softmax of the model's output.
    bool needs_probabilities = false;
  };

  virtual ~MetricImpl() = default;

  /// The name in configs and saved files, such as "MeanIoU" or "my_package>MeanIoU". Logs have it in snake case.
  virtual std::string class_name() const = 0;
  /// Binds each option but `name` to its key, and checks it. It serves both reading and writing.
  virtual void describe(Fields& /*fields*/) {}
  virtual Traits traits() const { return {}; }

  /// The sums over one batch, in any shape that does not depend on the batch. `sample_weight` may be no tensor.
  virtual Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const = 0;
  /// From the totals of `measure`, in row-major order.
  virtual double result(const std::vector<double>& totals) const = 0;

 protected:
  /// y_true in the shape and type of y_pred. It may lack a last axis of size 1.
  static Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred);
  /// y_true as int64, in the shape of y_pred without `axis`. It may have that axis with size 1.
  static Tensor class_targets(const Tensor& y_true, const Tensor& y_pred, int64_t axis = -1);
  /// The sample weights, spread to the shape and type of `values`; ones if there are none.
  static Tensor weights_for(const Tensor& values, const Tensor& sample_weight);
};

/// A metric that is a weighted mean: sum(values * weights) / sum(weights), or 0 without any weight.
class MeanMetricImpl : public MetricImpl {
 public:
  /// One value for each sample, or for each position in a sample. Bools count as 0 and 1.
  virtual Tensor values(const Tensor& y_true, const Tensor& y_pred) const = 0;

  Tensor measure(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) const override;
  double result(const std::vector<double>& totals) const override;
};

/// Makes an instance with its default options.
using MetricFactory = std::function<std::unique_ptr<MetricImpl>()>;

/// Lets `compile`, configs and saved models name the class by its `class_name`, which wins over a built-in metric of
/// that name. The accuracies, precision, recall, AUC, the plain errors and the cross-entropies keep theirs.
void register_metric(const MetricFactory& make);

template <std::derived_from<MetricImpl> Impl>
void register_metric() {
  register_metric([] { return std::make_unique<Impl>(); });
}

}  // namespace tarn
