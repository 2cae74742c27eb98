#pragma once

// Losses for segmentation, unbalanced classes, transcription and embeddings. y is the target and p the prediction.
// Those without options go by name: "hinge", "squared_hinge", "categorical_hinge", "kl_divergence", "poisson",
// "log_cosh", "mape", "msle" and "ctc".

#include <tarn/losses.hpp>

namespace tarn {

struct DiceOptions {
  std::string reduction = "sum_over_batch_size";
  Sizes axis{};  ///< Of the sums. By default all, which gives one value for the whole batch.
};

struct TverskyOptions {
  double alpha = 0.5;
  double beta = 0.5;
  std::string reduction = "sum_over_batch_size";
  Sizes axis{};
};

struct BinaryFocalOptions {
  bool apply_class_balancing = false;  ///< Weighs positives by alpha, and negatives by 1 - alpha.
  double alpha = 0.25;
  double gamma = 2;
  bool from_logits = false;
  double label_smoothing = 0;
  int64_t axis = -1;
  std::string reduction = "sum_over_batch_size";
};

struct CategoricalFocalOptions {
  Numbers alpha = 0.25;  ///< One weight, or one for each class.
  double gamma = 2;
  bool from_logits = false;
  double label_smoothing = 0;
  int64_t axis = -1;
  std::string reduction = "sum_over_batch_size";
};

struct CosineOptions {
  int64_t axis = -1;
  std::string reduction = "sum_over_batch_size";
};

/// 1 - 2 sum(y p) / (sum(y) + sum(p)).
Loss Dice(const DiceOptions& options = {});
/// 1 - sum(y p) / (sum(y p) + alpha sum(y (1 - p)) + beta sum((1 - y) p)).
Loss Tversky(const TverskyOptions& options = {});
/// Binary cross-entropy times (1 - the probability of the right answer)^gamma.
Loss BinaryFocalCrossentropy(const BinaryFocalOptions& options = {});
/// -sum(alpha (1 - p)^gamma y log(p)) along `axis`.
Loss CategoricalFocalCrossentropy(const CategoricalFocalOptions& options = {});
/// Minus the cosine of y and p along `axis`. The metric "cosine_similarity" has no minus.
Loss CosineSimilarity(const CosineOptions& options = {});

}  // namespace tarn
