#pragma once

// Metrics for classification, segmentation and regression. Those without required options also go by name, as do
// "true_positives", "false_positives", "true_negatives", "false_negatives", "pearson_correlation",
// "concordance_correlation" and "cosine_similarity".

#include <tarn/metrics.hpp>

namespace tarn {

struct FScoreOptions {
  /// "micro", "macro" or "weighted". Without one Keras gives a score for each class, and tarn their mean.
  std::optional<std::string> average{};
  double beta = 1;                    ///< How many times as much recall counts as precision.
  std::optional<double> threshold{};  ///< Without one, the highest score of each row is the positive.
  std::string name{};
};

struct IoUOptions {
  int64_t num_classes = 0;
  std::vector<int64_t> target_class_ids{};  ///< The classes to average over. MeanIoU takes them all.
  std::string name{};
  std::optional<int64_t> ignore_class{};
  bool sparse_y_true = true;  ///< If not, the labels are one-hot along `axis`.
  /// If not, the predictions are scores along `axis`. They also are if they have that axis, and the labels lack it.
  bool sparse_y_pred = true;
  int64_t axis = -1;
};

struct BinaryIoUOptions {
  std::vector<int64_t> target_class_ids{0, 1};
  double threshold = 0.5;
  std::string name{};
};

struct R2Options {
  std::string class_aggregation = "uniform_average";  ///< Or "variance_weighted_average".
  int64_t num_regressors = 0;                         ///< Above 0, it gives the adjusted score.
  std::string name{};
};

struct OperatingPointOptions {
  int64_t num_thresholds = 200;
  std::optional<int64_t> class_id{};
  std::string name{};
};

/// The harmonic mean of precision and recall. F1Score refuses another `beta`.
Metric F1Score(const FScoreOptions& options = {});
Metric FBetaScore(const FScoreOptions& options = {});

/// Intersection over union, averaged over the classes that occur in the labels or the predictions.
Metric IoU(const IoUOptions& options);
Metric MeanIoU(const IoUOptions& options);
/// For scores of one class, which count as 1 from `threshold` on.
Metric BinaryIoU(const BinaryIoUOptions& options = {});

/// 1 - the sum of squared errors over the sum of squared deviations from the mean, for each output.
Metric R2Score(const R2Options& options = {});

/// The best value of the first measure, among evenly spaced thresholds at which the second is at least as given.
Metric PrecisionAtRecall(double recall, const OperatingPointOptions& options = {});
Metric RecallAtPrecision(double precision, const OperatingPointOptions& options = {});
Metric SensitivityAtSpecificity(double specificity, const OperatingPointOptions& options = {});
Metric SpecificityAtSensitivity(double sensitivity, const OperatingPointOptions& options = {});

}  // namespace tarn
