#pragma once

// What is behind the Loss, Metric and Optimizer handles.

#include <tarn/fields.hpp>
#include <tarn/training.hpp>

#include "autograd/ops/collectives.hpp"
#include "autograd/ops/common.hpp"
#include "layers/activations/logits.hpp"
#include "layers/config/names.hpp"

namespace tarn {

/// What Keras adds to divisors, and keeps probabilities away from 0 and 1 by.
inline constexpr double keras_epsilon = 1e-7;

struct LossRule {
  enum class Reduction { sum_over_batch_size, mean, sum, mean_with_sample_weight, none };

  Config config;
  LossFunction values{};
  Reduction reduction = Reduction::sum_over_batch_size;
  std::optional<int64_t> class_axis{};  ///< Set if the targets are class numbers along this axis of the predictions.
  std::optional<int64_t> ignore_class{};
  bool is_built_in = false;
  LabelForm labels{};
  /// With `from_logits`: what turns the model's output into probabilities.
  std::optional<LogitActivation> logits_of{};
  bool takes_any_scores = false;  ///< Whether it has classes, and yet needs no probabilities.
  bool is_ctc = false;
  /// Whether, for an output of this shape, each value is of the whole batch. Every rank then has the same values, for
  /// which the loss finds its ranks in `InheritedShard`.
  std::function<bool(const Shape&)> spans_batch{};
};

struct MetricRule : MetricImpl::Traits {
  Config config;
  std::string name;
  std::shared_ptr<const MetricImpl> impl;
  bool is_available = true;  ///< If not, it is kept for saving and left out of the logs.
};

/// Stand-ins for what a file names and tarn lacks. They keep the config for saving, and fail with `reason` when used.
Loss unavailable_loss(const Config& config, const std::string& reason);
Metric unavailable_metric(const Config& config, const std::string& reason);
Optimizer unavailable_optimizer(const Config& config, const std::string& reason);

/// Whether a built-in or registered loss has that name.
bool is_loss_name(const std::string& name);
/// Whether that loss is the user's.
bool is_registered_loss(const std::string& name);
/// Whether it is the user's, or has been built in since the first release.
bool is_taken_loss_name(const std::string& name);

/// The function of the loss that `named` stands for, to serve as a metric. `config` is what `named` was read from.
Loss loss_for_metric(const NamedConfig& named, const Config& config);

/// The loss of one rank's shard as its part of the whole batch's loss, so that the parts add up over the ranks.
Tensor reduced_loss(const LossRule& rule, const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight,
                    const BatchShard& shard);

/// What a loss and a metric share: one value for each row.
Tensor cosines(const Tensor& y_true, const Tensor& y_pred, int64_t axis);
Tensor log_cosh_errors(const Tensor& y_true, const Tensor& y_pred);

/// The mask of y_pred in the shape of `values`, or no tensor if it has none, or if the values are not by position.
Tensor mask_for(const Tensor& values, const Tensor& y_pred);

/// y_true in the shape and type of y_pred. It may lack a last axis of size 1.
Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred);
/// y_true as int64, in the shape of y_pred without `axis`. It may have that axis with size 1.
Tensor class_targets(const Tensor& y_true, const Tensor& y_pred, int64_t axis = -1);
/// Weights for the leading axes of `values`, in its shape and type; ones if there are none.
Tensor weights_for(const Tensor& values, const Tensor& sample_weight);

}  // namespace tarn
