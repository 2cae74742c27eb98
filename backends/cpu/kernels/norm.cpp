// The four kernels of batch normalization.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/channel_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// y[offset...] = compute(offset, reader), with a reader of per-channel arrays.
template <class Compute>
void map_channels(AxisSplit split, float* y, const Compute& compute) {
  const bool across = split.inner == 1;
  const int64_t length = across ? split.size : split.inner;
  parallel_for(split.outer * (across ? 1 : split.size), length, [&](Share share) {
    const Compute local = compute;  // A copy that stores through `y` cannot alias.
    for (int64_t line = share.begin, width = length; line < share.end; ++line) {
      const int64_t start = line * width;
      if (across) {
        fill_vectors(y + start, 0, width, [&](int64_t i) { return local(start + i, AcrossChannels{i}); });
      } else {
        const WithinChannel reader{line % split.size};
        fill_vectors(y + start, 0, width, [&](int64_t i) { return local(start + i, reader); });
      }
    }
  });
}

/// A pixel of few channels is too short a row: it may not fill a vector, and its loop is over before it pays. So
/// several pixels count as one, with the per-channel arrays repeated to match.
class WidePixels {
 public:
  explicit WidePixels(AxisSplit narrow) : split(narrow), channels_(narrow.size), memory_(most_arrays * most_channels) {
    while (split.inner == 1 && split.outer % 2 == 0 && 2 * split.size <= most_channels) {
      split.outer /= 2;
      split.size *= 2;
    }
  }

  const float* repeated(const float* values) {
    if (split.size == channels_) return values;
    float* copies = &memory_[used_++ * most_channels];
    for (int64_t c = 0; c < split.size; c += channels_) std::copy_n(values, channels_, copies + c);
    return copies;
  }

  /// As `channel_sums`, with the totals of the true channels.
  template <class Terms, class Finish>
  void sum(const Terms& terms, const Finish& finish) const {
    if (split.size == channels_) {
      channel_sums<2>(split, terms, finish);
      return;
    }
    std::array<std::array<double, 2>, most_channels> totals;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    channel_sums<2>(split, terms, [&](int64_t channel, const auto& sums) { totals[channel] = sums; });
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (int64_t copy = channel + channels_; copy < split.size; copy += channels_) {
        totals[channel][0] += totals[copy][0];
        totals[channel][1] += totals[copy][1];
      }
      finish(channel, totals[channel]);
    }
  }

  AxisSplit split;

 private:
  static constexpr int64_t most_channels = 128;
  static constexpr int64_t most_arrays = 4;

  int64_t channels_;
  Scratch<float> memory_;
  int64_t used_ = 0;
};

/// The mean of a few values of each channel, spread over the tensor.
void estimate_means(AxisSplit split, const float* x, float* estimates) {
  const int64_t count = split.outer * split.inner;
  constexpr int64_t most_picks = 13;
  const int64_t picks = std::min(count, most_picks);
  std::fill_n(estimates, split.size, 0.0F);
  for (int64_t pick = 0; pick < picks; ++pick) {
    const int64_t index = (2 * pick + 1) * count / (2 * picks);
    const float* values = x + index / split.inner * split.size * split.inner + index % split.inner;
    for (int64_t c = 0; c < split.size; ++c) estimates[c] += values[c * split.inner] / static_cast<float>(picks);
  }
}

/// One pass. Distances are taken from an estimate of the mean, so E[d^2] - E[d]^2 does not cancel.
void channel_moments(AxisSplit split, const float* x, float* mean, float* variance) {
  estimate_means(split, x, mean);
  const auto count = static_cast<double>(split.outer * split.inner);
  WidePixels wide(split);
  wide.sum(
      [x, estimate = wide.repeated(mean)](int64_t at, auto channel) {
        const Vec distance = load(x + at) - channel(estimate);
        return std::array<Vec, 2>{distance, distance * distance};
      },
      [=](int64_t channel, const auto& sums) {
        const double shift = sums[0] / count;
        mean[channel] = static_cast<float>(mean[channel] + shift);
        variance[channel] = static_cast<float>(std::max(sums[1] / count - shift * shift, 0.0));
      });
}

void batch_norm(AxisSplit split, bool with_relu, const float* x, const float* mean, const float* inverse_deviation,
                const float* gamma, const float* beta, const float* residual, float* y) {
  const Scratch<float> scales(split.size);
  float* scale = scales.data();
  fill_vectors(scale, 0, split.size, [&](int64_t c) { return load(inverse_deviation + c) * load(gamma + c); });
  WidePixels wide(split);
  const float* centre = wide.repeated(mean);
  const float* factor = wide.repeated(scale);
  const float* shift = wide.repeated(beta);
  map_channels(wide.split, y, [=](int64_t at, auto channel) {
    Vec value = hn::MulAdd(load(x + at) - channel(centre), channel(factor), channel(shift));
    if (residual != nullptr) value = value + load(residual + at);
    return with_relu ? relu(value) : value;
  });
}

void batch_norm_sums(AxisSplit split, const float* dy, const float* x, const float* mean, float* plain,
                     float* centered) {
  WidePixels wide(split);
  wide.sum(
      [dy, x, centre = wide.repeated(mean)](int64_t at, auto channel) {
        const Vec upstream = load(dy + at);
        return std::array<Vec, 2>{upstream, upstream * (load(x + at) - channel(centre))};
      },
      [=](int64_t channel, const auto& sums) {
        plain[channel] = static_cast<float>(sums[0]);
        centered[channel] = static_cast<float>(sums[1]);
      });
}

void batch_norm_gradient(AxisSplit split, const float* dy, const float* x, const float* mean, const float* a,
                         const float* b, const float* c, float* dx) {
  WidePixels wide(split);
  for (const float** array : {&mean, &a, &b, &c}) *array = wide.repeated(*array);
  map_channels(wide.split, dx, [=](int64_t at, auto channel) {
    return hn::MulAdd(load(dy + at), channel(a), hn::MulAdd(load(x + at) - channel(mean), channel(b), channel(c)));
  });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(channel_moments);
HWY_EXPORT(batch_norm);
HWY_EXPORT(batch_norm_sums);
HWY_EXPORT(batch_norm_gradient);

void CpuBackend::channel_moments(AxisSplit split, In x, Out mean, Out variance) {
  if (x.dtype != DType::float32) {
    Backend::channel_moments(split, x, mean, variance);
    return;
  }
  HWY_DYNAMIC_DISPATCH(channel_moments)(split, x.as<float>(), mean.as<float>(), variance.as<float>());
}

void CpuBackend::batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta,
                            In residual, Out y) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm(split, relu, x, mean, inverse_deviation, gamma, beta, residual, y);
    return;
  }
  HWY_DYNAMIC_DISPATCH(batch_norm)
  (split, relu, x.as<float>(), mean.as<float>(), inverse_deviation.as<float>(), gamma.as<float>(), beta.as<float>(),
   residual.as<float>(), y.as<float>());
}

void CpuBackend::batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm_sums(split, dy, x, mean, plain, centered);
    return;
  }
  HWY_DYNAMIC_DISPATCH(batch_norm_sums)
  (split, dy.as<float>(), x.as<float>(), mean.as<float>(), plain.as<float>(), centered.as<float>());
}

void CpuBackend::batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm_gradient(split, dy, x, mean, a, b, c, dx);
    return;
  }
  HWY_DYNAMIC_DISPATCH(batch_norm_gradient)
  (split, dy.as<float>(), x.as<float>(), mean.as<float>(), a.as<float>(), b.as<float>(), c.as<float>(), dx.as<float>());
}

}  // namespace tarn::cpu
#endif
