#include "backends/cuda/fold.hpp"

namespace tarn::cuda {
namespace {

/// (outer, channels, inner).
struct Channels {
  Divisor count;
  Divisor inner;

  Channels(AxisSplit split) : count(split.size), inner(split.inner) {}

  TARN_HOST_DEVICE int64_t of(int64_t element) const {
    inner.divmod(element);
    return count.divmod(element);
  }
  /// The offset of a channel's value number j.
  TARN_HOST_DEVICE int64_t offset(int64_t channel, int64_t j) const {
    const int64_t i = inner.divmod(j);
    return (j * count.value() + channel) * inner.value() + i;
  }
};

FoldShape fold_per_channel(AxisSplit split) {
  return {split.size, split.outer * split.inner, split.inner == 1 ? split.size : 1};
}

struct Pair {
  float plain;
  float centered;
};

/// The sums of w and of w * (x - center), where w is dy if there is one, and else x - center.
struct CenteredSums {
  using Total = Pair;
  struct Terms {
    Channels channels;
    int64_t channel;
    const float* dy;
    const float* x;
    float center;

    TARN_HOST_DEVICE Pair operator()(int64_t j) const {
      const int64_t at = channels.offset(channel, j);
      const float distance = x[at] - center;
      const float weight = dy != nullptr ? dy[at] : distance;
      return {weight, weight * distance};
    }
  };

  TARN_HOST_DEVICE static Pair none() { return {0, 0}; }
  TARN_HOST_DEVICE static Pair join(const Pair& a, const Pair& b) {
    return {a.plain + b.plain, a.centered + b.centered};
  }
};

/// Distances are taken from the mean of a few values, so E[d^2] - E[d]^2 does not cancel.
struct Moments : CenteredSums {
  Channels channels;
  int64_t count;
  const float* x;
  float* mean;
  float* variance;

  TARN_HOST_DEVICE float center(int64_t channel) const {
    float total = 0;
    for (int pick = 0; pick < 4; ++pick) total += x[channels.offset(channel, (2 * pick + 1) * (count - 1) >> 3)];
    return total / 4;
  }
  TARN_HOST_DEVICE Terms terms(int64_t channel) const { return {channels, channel, nullptr, x, center(channel)}; }
  TARN_HOST_DEVICE void finish(int64_t channel, const Pair& sums) const {
    const float shift = sums.plain / static_cast<float>(count);
    const float spread = sums.centered / static_cast<float>(count) - shift * shift;
    mean[channel] = center(channel) + shift;
    variance[channel] = spread < 0 ? 0 : spread;
  }
};

struct GradientSums : CenteredSums {
  Channels channels;
  const float* dy;
  const float* x;
  const float* mean;
  float* plain;
  float* centered;

  TARN_HOST_DEVICE Terms terms(int64_t channel) const { return {channels, channel, dy, x, mean[channel]}; }
  TARN_HOST_DEVICE void finish(int64_t channel, const Pair& sums) const {
    plain[channel] = sums.plain;
    centered[channel] = sums.centered;
  }
};

struct Normalize {
  Channels channels;
  bool relu;
  const float *x, *mean, *inverse_deviation, *gamma, *beta, *residual;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t c = channels.of(i);
    const float value =
        (x[i] - mean[c]) * (inverse_deviation[c] * gamma[c]) + beta[c] + (residual != nullptr ? residual[i] : 0);
    y[i] = relu && value < 0 ? 0 : value;
  }
};

struct InputGradient {
  Channels channels;
  const float *dy, *x, *mean, *a, *b, *c;
  float* dx;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t k = channels.of(i);
    dx[i] = a[k] * dy[i] + b[k] * (x[i] - mean[k]) + c[k];
  }
};

}  // namespace

void CudaBackend::channel_moments(AxisSplit split, In x, Out mean, Out variance) {
  if (x.dtype != DType::float32) {
    Backend::channel_moments(split, x, mean, variance);
    return;
  }
  launch_fold(context_, fold_per_channel(split),
              Moments{{}, split, split.outer * split.inner, x.as<float>(), mean.as<float>(), variance.as<float>()});
}

void CudaBackend::batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta,
                             In residual, Out y) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm(split, relu, x, mean, inverse_deviation, gamma, beta, residual, y);
    return;
  }
  launch(context_, x.size(),
         Normalize{split, relu, x.as<float>(), mean.as<float>(), inverse_deviation.as<float>(), gamma.as<float>(),
                   beta.as<float>(), residual.as<float>(), y.as<float>()});
}

void CudaBackend::batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm_sums(split, dy, x, mean, plain, centered);
    return;
  }
  launch_fold(context_, fold_per_channel(split),
              GradientSums{
                  {}, split, dy.as<float>(), x.as<float>(), mean.as<float>(), plain.as<float>(), centered.as<float>()});
}

void CudaBackend::batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm_gradient(split, dy, x, mean, a, b, c, dx);
    return;
  }
  launch(context_, x.size(),
         InputGradient{split, dy.as<float>(), x.as<float>(), mean.as<float>(), a.as<float>(), b.as<float>(),
                       c.as<float>(), dx.as<float>()});
}

}  // namespace tarn::cuda
