#pragma once

#include <tarn/ops/collectives.hpp>

#include <optional>

namespace tarn::ops {

/// The options of `batch_norm` and `batch_norm_training`.
struct BatchNormOptions {
  int64_t axis = -1;  ///< The channel axis. Statistics, gamma and beta have one entry per channel.
  double epsilon = 1e-3;
  /// `batch_norm_training` takes its statistics from the samples of all this shard's ranks. Within a user's layer, the
  /// default is the shard of that layer's call. Give `BatchShard()` when each channel holds values of one sample only,
  /// as in layer, group and instance normalization.
  std::optional<BatchShard> shard{};
};

/// Statistics of shape (channels).
struct Moments {
  Tensor mean;
  Tensor variance;  ///< Biased.
};

/// The mean and variance over all axes but `axis`.
Moments channel_moments(const Tensor& x, int64_t axis = -1);

/// (x - mean) / sqrt(variance + epsilon) * gamma + beta. An absent gamma is 1 and an absent beta 0.
Tensor batch_norm(const Tensor& x, const Moments& moments, const Tensor& gamma, const Tensor& beta,
                  const BatchNormOptions& options = {});

/// The normalized tensor, and the moments that were used, from which a layer updates its moving averages.
struct BatchNormResult {
  Tensor output;
  Moments moments;
};

/// The same with the moments of x itself.
BatchNormResult batch_norm_training(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                                    const BatchNormOptions& options = {});

// Normalization by each sample's own statistics. Gamma and beta have the size of the last axis, and may be absent.

/// (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the moments of the last axis.
Tensor layer_norm(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon = 1e-3);
/// x / sqrt(mean(x^2) + epsilon) * gamma, along the last axis.
Tensor rms_norm(const Tensor& x, const Tensor& gamma, double epsilon = 1e-6);
/// As `layer_norm`, on (batch, any spatial axes, channels), with the moments of each group of adjacent channels over
/// all the spatial axes.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& gamma, const Tensor& beta, double epsilon = 1e-3);

}  // namespace tarn::ops
