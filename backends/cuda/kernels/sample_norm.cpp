// Layer, RMS and group normalization. One block takes the statistics of a group and then writes its results.

#include <cmath>

#include "backends/cuda/kernels/fold.hpp"
#include "backends/cuda/kernels/fused_kernels.hpp"

namespace tarn::cuda {
namespace {

/// (samples, pixels, groups, width), where a term is one pack of a group's channels in one pixel.
template <int Lanes>
struct SampleGroups {
  struct Place {
    int64_t element;
    int64_t channel;
  };
  Divisor groups;
  Divisor packs;  ///< In the width of a group.
  Divisor pixels;
  int64_t channels;

  SampleGroups(const Shape& shape, int64_t count)
      : groups(count), packs(shape[2] / count / Lanes), pixels(shape[1]), channels(shape[2]) {}

  FoldShape fold_shape(int64_t samples) const { return {samples * groups.value(), pixels.value() * packs.value(), 1}; }
  TARN_HOST_DEVICE float size() const { return static_cast<float>(pixels.value() * packs.value() * Lanes); }

  /// `result` counts the groups of all samples.
  TARN_HOST_DEVICE Place place(int64_t result, int64_t term) const {
    const int64_t channel = (groups.divmod(result) * packs.value() + packs.divmod(term)) * Lanes;
    return {(result * pixels.value() + term) * channels + channel, channel};
  }
};

/// Chan's pairwise update of the mean and the squared deviations, relative to the group's first element, so that a
/// large offset costs no digits.
template <int Lanes>
struct NormalizeGroups {
  struct Total {
    float count;
    float shift;
    float squares;
  };
  SampleGroups<Lanes> layout;
  bool is_centered;
  float epsilon;
  const float *x, *gamma, *beta;
  float *y, *means, *inverse_deviations;

  TARN_HOST_DEVICE static Total none() { return {0, 0, 0}; }
  TARN_HOST_DEVICE static Total join(const Total& a, const Total& b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const float share = b.count / (a.count + b.count);
    const float distance = b.shift - a.shift;
    return {a.count + b.count, a.shift + distance * share,
            a.squares + b.squares + distance * distance * a.count * share};
  }

  TARN_HOST_DEVICE float origin(int64_t result) const { return is_centered ? x[layout.place(result, 0).element] : 0; }
  TARN_HOST_DEVICE float inverse_deviation(const Total& total) const {
    return 1 / std::sqrt(total.squares / layout.size() + epsilon);
  }

  TARN_DEVICE auto terms(int64_t result) const {
    return [this, result, first = origin(result)](int64_t j) {
      const Floats<Lanes> values = load<Lanes>(x + layout.place(result, j).element) - splat<Lanes>(first);
      const float shift = is_centered ? sum_of_lanes(values) / Lanes : 0;
      const Floats<Lanes> distances = values - splat<Lanes>(shift);
      return Total{Lanes, shift, sum_of_lanes(distances * distances)};
    };
  }

  TARN_HOST_DEVICE void finish(int64_t result, const Total& total) const {
    means[result] = origin(result) + total.shift;
    inverse_deviations[result] = inverse_deviation(total);
  }

  TARN_HOST_DEVICE void write(int64_t result, int64_t j, const Total& total) const {
    const auto at = layout.place(result, j);
    const Floats<Lanes> centered = load<Lanes>(x + at.element) - splat<Lanes>(origin(result) + total.shift);
    const Floats<Lanes> scaled = centered * inverse_deviation(total) * load<Lanes>(gamma + at.channel);
    store(scaled + load<Lanes>(beta + at.channel), y + at.element);
  }
};

template <int Lanes>
struct SavedGroups {
  SampleGroups<Lanes> layout;
  const float *x, *means, *inverse_deviations, *upstream;

  TARN_HOST_DEVICE Floats<Lanes> normalized(int64_t result, int64_t element) const {
    return (load<Lanes>(x + element) - splat<Lanes>(means[result])) * inverse_deviations[result];
  }
};

/// With n = the normalized x and g = dy * gamma: dx = (g - mean(g) - n * mean(g * n)) / deviation.
template <int Lanes>
struct GroupInputGradient : PairedSums<1> {
  SavedGroups<Lanes> saved;
  bool is_centered;
  const float* gamma;
  float* dx;

  TARN_HOST_DEVICE Floats<Lanes> slope(const typename SampleGroups<Lanes>::Place& at) const {
    return load<Lanes>(saved.upstream + at.element) * load<Lanes>(gamma + at.channel);
  }

  TARN_DEVICE auto terms(int64_t result) const {
    return [this, result](int64_t j) {
      const auto at = saved.layout.place(result, j);
      const Floats<Lanes> g = slope(at);
      return Total{splat<1>(sum_of_lanes(g)), splat<1>(sum_of_lanes(g * saved.normalized(result, at.element)))};
    };
  }

  TARN_HOST_DEVICE void finish(int64_t /*result*/, const Total& /*total*/) const {}

  TARN_HOST_DEVICE void write(int64_t result, int64_t j, const Total& total) const {
    const auto at = saved.layout.place(result, j);
    const float plain = is_centered ? total.plain[0] / saved.layout.size() : 0;
    const float weighted = total.weighted[0] / saved.layout.size();
    const Floats<Lanes> rest = slope(at) - splat<Lanes>(plain) - saved.normalized(result, at.element) * weighted;
    store(rest * saved.inverse_deviations[result], dx + at.element);
  }
};

/// A result is a pack of channels, and a term is one pixel of one sample.
template <int Lanes>
struct GroupWeightGradients : PairedSums<Lanes> {
  using Total = typename PairedSums<Lanes>::Total;
  SavedGroups<Lanes> saved;
  float *of_gamma, *of_beta;

  TARN_DEVICE auto terms(int64_t pack) const {
    return [this, pack, group = saved.layout.packs.quotient(pack)](int64_t row) {
      const SampleGroups<Lanes>& layout = saved.layout;
      const int64_t element = row * layout.channels + pack * Lanes;
      const Floats<Lanes> dy = load<Lanes>(saved.upstream + element);
      return Total{dy, dy * saved.normalized(layout.pixels.quotient(row) * layout.groups.value() + group, element)};
    };
  }

  TARN_HOST_DEVICE void finish(int64_t pack, const Total& total) const {
    store(total.plain, of_beta + pack * Lanes);
    store(total.weighted, of_gamma + pack * Lanes);
  }
};

}  // namespace

void run_fused(Context& context, const ir::SampleNorm& kind, std::span<const In> in, std::span<const Out> out) {
  using Kind = ir::SampleNorm;
  const Shape& shape = in[Kind::x].shape();
  with_lanes(shape[2] / kind.groups, [&]<int Lanes>() {
    const SampleGroups<Lanes> layout(shape, kind.groups);
    launch_fold(context, layout.fold_shape(shape[0]),
                NormalizeGroups<Lanes>{layout, kind.is_centered, static_cast<float>(kind.epsilon),
                                       in[Kind::x].as<float>(), in[Kind::gamma].as<float>(), in[Kind::beta].as<float>(),
                                       out[Kind::normalized].as<float>(), out[Kind::means].as<float>(),
                                       out[Kind::inverse_deviations].as<float>()});
  });
}

void run_fused(Context& context, const ir::SampleNormGradient& kind, std::span<const In> in, std::span<const Out> out) {
  using Kind = ir::SampleNormGradient;
  const Shape& shape = in[Kind::x].shape();
  with_lanes(shape[2] / kind.norm.groups, [&]<int Lanes>() {
    const SavedGroups<Lanes> saved{{shape, kind.norm.groups},
                                   in[Kind::x].as<float>(),
                                   in[Kind::means].as<float>(),
                                   in[Kind::inverse_deviations].as<float>(),
                                   in[Kind::upstream].as<float>()};
    launch_fold(context, saved.layout.fold_shape(shape[0]),
                GroupInputGradient<Lanes>{
                    {}, saved, kind.norm.is_centered, in[Kind::gamma].as<float>(), out[Kind::x].as<float>()});
    const int64_t packs = shape[2] / Lanes;
    launch_fold(context, {packs, shape[0] * shape[1], packs},
                GroupWeightGradients<Lanes>{{}, saved, out[Kind::gamma].as<float>(), out[Kind::beta].as<float>()});
  });
}

}  // namespace tarn::cuda
