#pragma once

// What is behind the Loss, Metric and Optimizer handles.

#include <tarn/fields.hpp>
#include <tarn/training.hpp>

#include "autograd/ops/collectives.hpp"
#include "autograd/ops/common.hpp"
#include "layers/activations/logits.hpp"
#include "layers/config/names.hpp"

namespace tarn {

/// The targets that a loss or metric computes with.
struct LabelForm {
  enum class Kind {
    any,            ///< It copes with either form of labels, or is a user's function.
    class_numbers,  ///< The output's shape without `axis`.
    one_hot,        ///< The output's shape, with the classes along `axis`.
    values          ///< The output's shape, with any numbers.
  };
  Kind kind = Kind::any;
  int64_t axis = -1;

  bool has_classes() const { return kind == Kind::class_numbers || kind == Kind::one_hot; }
};

struct LossRule {
  enum Reduction { sum_over_batch_size, mean, sum, mean_with_sample_weight, none };

  Config config;
  LossFunction values{};
  int reduction = sum_over_batch_size;
  std::optional<int64_t> class_axis{};  ///< Set if the targets are class numbers along this axis of the predictions.
  std::optional<int64_t> ignore_class{};
  bool is_built_in = false;
  LabelForm labels{};
  /// With `from_logits`: what turns the model's output into probabilities.
  std::optional<Squashing> logits_of{};
};

struct MetricRule {
  Config config;
  std::string name{};
  /// From (y_true, y_pred, sample weights or no tensor) to a vector of sums.
  std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)> measure{};
  std::function<double(const std::vector<double>&)> result{};
  /// Nothing for a metric that tarn does not know, such as a function that the user registered.
  std::optional<bool> is_higher_better{};
  LabelForm labels{};
  /// Whether its result means nothing unless the predictions are probabilities.
  bool needs_probabilities = false;
};

/// Stand-ins for what a file names and tarn lacks. They keep the config for saving, and fail with `reason` when used.
Loss unavailable_loss(const Config& config, const std::string& reason);
Metric unavailable_metric(const Config& config, const std::string& reason);
Optimizer unavailable_optimizer(const Config& config, const std::string& reason);

/// Not finite if the optimizer's next update could overflow a weight or a slot, for gradients up to that magnitude.
Tensor update_bound(const Optimizer& optimizer, const Tensor& largest_gradient);

bool is_loss_name(const std::string& name);

/// The loss of one rank's shard as its part of the whole batch's loss, so that the parts add up over the ranks.
Tensor reduced_loss(const LossRule& rule, const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight,
                    const BatchShard& shard);

/// y_true in the shape and type of y_pred. It may lack a last axis of size 1.
Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred);
/// y_true as int64, in the shape of y_pred without `axis`. It may have that axis with size 1.
Tensor class_targets(const Tensor& y_true, const Tensor& y_pred, int64_t axis = -1);
/// Weights for the leading axes of `values`, in its shape and type; ones if there are none.
Tensor weights_for(const Tensor& values, const Tensor& sample_weight);

/// Metrics read from counts of true and false positives.
void bind_precision(Fields& fields, MetricRule& rule);
void bind_recall(Fields& fields, MetricRule& rule);
void bind_auc(Fields& fields, MetricRule& rule);

}  // namespace tarn
