// A thread takes four neighbouring channels where the data is channels-last and they divide evenly, and otherwise one.

#include "backends/cuda/kernels/batch_norm.hpp"

#include "backends/cuda/kernels/fold.hpp"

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

int64_t adjacent_channels(AxisSplit split) { return split.inner == 1 ? split.size : 1; }

FoldShape fold_per_channel(AxisSplit split, int lanes) {
  return {split.size / lanes, split.outer * split.inner, adjacent_channels(split) / lanes};
}

/// An upstream gradient in memory, with the interface of an ExpressionCode.
struct StoredValues {
  const float* values;

  template <int Lanes>
  TARN_HOST_DEVICE Floats<Lanes> evaluate_at(int64_t element) const {
    return load<Lanes>(values + element);
  }
};

/// Distances are taken from the mean of a few values, so E[d^2] - E[d]^2 does not cancel.
template <int Lanes>
struct Moments : PairedSums<Lanes> {
  using Total = typename PairedSums<Lanes>::Total;
  Channels channels;
  int64_t count;
  const float* x;
  float* mean;
  float* variance;

  TARN_HOST_DEVICE Floats<Lanes> center(int64_t channel) const {
    constexpr int picks = 4;
    Floats<Lanes> total = splat<Lanes>(0);
    for (int pick = 0; pick < picks; ++pick) {
      total = total + load<Lanes>(x + channels.offset(channel, (2 * pick + 1) * (count - 1) / (2 * picks)));
    }
    return total * (1.0F / picks);
  }

  TARN_DEVICE auto terms(int64_t pack) const {
    return [this, channel = pack * Lanes, origin = center(pack * Lanes)](int64_t j) {
      const Floats<Lanes> distance = load<Lanes>(x + channels.offset(channel, j)) - origin;
      return Total{distance, distance * distance};
    };
  }

  TARN_HOST_DEVICE void finish(int64_t pack, const Total& sums) const {
    const auto average = [&](const Floats<Lanes>& sum) {
      return each_lane<Lanes>([&](int lane) { return sum[lane] / static_cast<float>(count); });
    };
    const Floats<Lanes> shift = average(sums.plain);
    store(center(pack * Lanes) + shift, mean + pack * Lanes);
    store(rectified(average(sums.weighted) - shift * shift), variance + pack * Lanes);
  }
};

template <int Lanes, class Upstream>
struct GradientSums : PairedSums<Lanes> {
  using Total = typename PairedSums<Lanes>::Total;
  Channels channels;
  Upstream upstream;
  const float* x;
  const float* mean;
  float* plain;
  float* centered;

  TARN_DEVICE auto terms(int64_t pack) const {
    return [this, channel = pack * Lanes, origin = load<Lanes>(mean + pack * Lanes)](int64_t j) {
      const int64_t at = channels.offset(channel, j);
      const Floats<Lanes> dy = upstream.template evaluate_at<Lanes>(at);
      return Total{dy, dy * (load<Lanes>(x + at) - origin)};
    };
  }

  TARN_HOST_DEVICE void finish(int64_t pack, const Total& sums) const {
    store(sums.plain, plain + pack * Lanes);
    store(sums.weighted, centered + pack * Lanes);
  }
};

template <int Lanes>
struct Normalize {
  Channels channels;
  bool relu;
  const float *x, *mean, *inverse_deviation, *gamma, *beta, *residual;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t pack) const {
    const int64_t at = pack * Lanes;
    const int64_t channel = channels.of(at);
    const auto own = [&](const float* by_channel) { return load<Lanes>(by_channel + channel); };
    Floats<Lanes> value = (load<Lanes>(x + at) - own(mean)) * (own(inverse_deviation) * own(gamma)) + own(beta);
    if (residual != nullptr) value = value + load<Lanes>(residual + at);
    store(relu ? rectified(value) : value, y + at);
  }
};

template <int Lanes, class Upstream>
struct InputGradient {
  Channels channels;
  Upstream upstream;
  const float *x, *mean, *a, *b, *c;
  float* dx;

  TARN_DEVICE void operator()(int64_t pack) const {
    const int64_t at = pack * Lanes;
    const int64_t channel = channels.of(at);
    const auto own = [&](const float* by_channel) { return load<Lanes>(by_channel + channel); };
    const Floats<Lanes> dy = upstream.template evaluate_at<Lanes>(at);
    store(own(a) * dy + own(b) * (load<Lanes>(x + at) - own(mean)) + own(c), dx + at);
  }
};

template <int Lanes, class Upstream>
void launch_sums(Context& context, AxisSplit split, const Upstream& dy, In x, In mean, Out plain, Out centered) {
  launch_fold(context, fold_per_channel(split, Lanes),
              GradientSums<Lanes, Upstream>{
                  {}, split, dy, x.as<float>(), mean.as<float>(), plain.as<float>(), centered.as<float>()});
}

template <int Lanes, class Upstream>
void launch_gradient(Context& context, AxisSplit split, const Upstream& dy, In x, In mean, In a, In b, In c, Out dx) {
  launch(context, x.size() / Lanes,
         InputGradient<Lanes, Upstream>{split, dy, x.as<float>(), mean.as<float>(), a.as<float>(), b.as<float>(),
                                        c.as<float>(), dx.as<float>()});
}

}  // namespace

void CudaBackend::channel_moments(AxisSplit split, In x, Out mean, Out variance) {
  if (x.dtype != DType::float32) {
    Backend::channel_moments(split, x, mean, variance);
    return;
  }
  with_lanes(adjacent_channels(split), [&]<int Lanes>() {
    launch_fold(
        context_, fold_per_channel(split, Lanes),
        Moments<Lanes>{{}, split, split.outer * split.inner, x.as<float>(), mean.as<float>(), variance.as<float>()});
  });
}

void CudaBackend::batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta,
                             In residual, Out y) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm(split, relu, x, mean, inverse_deviation, gamma, beta, residual, y);
    return;
  }
  with_lanes(adjacent_channels(split), [&]<int Lanes>() {
    launch(context_, x.size() / Lanes,
           Normalize<Lanes>{split, relu, x.as<float>(), mean.as<float>(), inverse_deviation.as<float>(),
                            gamma.as<float>(), beta.as<float>(), residual.as<float>(), y.as<float>()});
  });
}

void CudaBackend::batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm_sums(split, dy, x, mean, plain, centered);
    return;
  }
  with_lanes(adjacent_channels(split), [&]<int Lanes>() {
    launch_sums<Lanes>(context_, split, StoredValues{dy.as<float>()}, x, mean, plain, centered);
  });
}

void CudaBackend::batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx) {
  if (x.dtype != DType::float32) {
    Backend::batch_norm_gradient(split, dy, x, mean, a, b, c, dx);
    return;
  }
  with_lanes(adjacent_channels(split), [&]<int Lanes>() {
    launch_gradient<Lanes>(context_, split, StoredValues{dy.as<float>()}, x, mean, a, b, c, dx);
  });
}

void batch_norm_sums_of(Context& context, const ExpressionCode& upstream, std::span<const In> in,
                        std::span<const Out> out) {
  using Kind = ir::BatchNormSums;
  const In x = in[Kind::x];
  launch_sums<wide_lanes>(context, split_at(x.shape(), 1, 2), upstream, x, in[Kind::mean], out[0], out[1]);
}

void batch_norm_gradient_of(Context& context, const ExpressionCode& upstream, std::span<const In> in,
                            std::span<const Out> out) {
  using Kind = ir::BatchNormGradient;
  const In x = in[Kind::x];
  launch_gradient<wide_lanes>(context, split_at(x.shape(), 1, 2), upstream, x, in[Kind::mean], in[Kind::a], in[Kind::b],
                              in[Kind::c], out[0]);
}

}  // namespace tarn::cuda
