// Layer, RMS and group normalization, whose statistics are each sample's own.

#include "backends/cpu/kernels/sample_norm.hpp"

#include <tarn/device.hpp>

#include <cmath>

#include "backends/cpu/kernels/fused_kernels.hpp"
#include "backends/cpu/runtime/parallel_sum.hpp"
#include "backends/support/recycled.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/sample_norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// The sum of term(i) over whole vectors of a row, with the lanes beyond its end left out.
template <class Term>
HWY_INLINE float row_sum(int64_t size, const Term& term) {
  Vec sum = zero();
  int64_t i = 0;
  for (; i + lanes <= size; i += lanes) sum = sum + term(i);
  if (i < size) sum = sum + hn::IfThenElseZero(first_lanes(size - i), term(i));
  return lane_sum(sum);
}

/// Layer and RMS normalization. Short rows wait on their own sums, so each step is taken for several rows before the
/// next.
constexpr int64_t rows_together = 8;

void normalize_rows(const SampleNormProblem& p, Share rows, float* y, float* means, float* inverse_deviations) {
  const int64_t size = p.channels;
  const float per_element = 1 / static_cast<float>(size);
  for (int64_t first = rows.begin; first < rows.end; first += rows_together) {
    const int64_t end = std::min(rows.end, first + rows_together);
    for (int64_t row = first; row < end; ++row) {
      // Relative to the first element, so that a large offset costs no digits.
      const float* x = p.x + row * size;
      means[row] =
          p.is_centered ? x[0] + row_sum(size, [&](int64_t i) { return load(x + i) - splat(x[0]); }) * per_element : 0;
    }
    for (int64_t row = first; row < end; ++row) {
      const float squares = row_sum(size, [x = p.x + row * size, mean = means[row]](int64_t i) {
        const Vec distance = load(x + i) - splat(mean);
        return distance * distance;
      });
      inverse_deviations[row] = hn::GetLane(splat(1) / hn::Sqrt(splat(squares * per_element + p.epsilon)));
    }
    for (int64_t row = first; row < end; ++row) {
      fill_vectors(y + row * size, 0, size,
                   [x = p.x + row * size, gamma = p.gamma, beta = p.beta, mean = means[row],
                    scale = inverse_deviations[row]](int64_t i) {
                     return hn::MulAdd((load(x + i) - splat(mean)) * splat(scale), load(gamma + i), load(beta + i));
                   });
    }
  }
}

/// With n = the normalized x and g = dy * gamma: dx = (g - mean(g) - n * mean(g * n)) / deviation.
/// `sums` holds the gradient of gamma and, `pitch` further on, that of beta.
void rows_gradient(const SampleNormProblem& p, const SampleNormSaved& saved, Share rows, float* dx, float* sums,
                   int64_t pitch) {
  const int64_t size = p.channels;
  const float per_element = 1 / static_cast<float>(size);
  const float* const gamma = p.gamma;
  const auto normalized = [x = p.x, size, saved](int64_t row, int64_t i) {
    return (load(x + row * size + i) - splat(saved.means[row])) * splat(saved.inverse_deviations[row]);
  };
  const auto upstream = [dy = saved.upstream, size](int64_t row, int64_t i) { return load(dy + row * size + i); };
  for (int64_t first = rows.begin; first < rows.end; first += rows_together) {
    const int64_t end = std::min(rows.end, first + rows_together);
    float plain[rows_together];
    float weighted[rows_together];
    for (int64_t row = first; row < end; ++row) {
      const auto slope = [&](int64_t i) { return upstream(row, i) * load(gamma + i); };
      plain[row - first] = p.is_centered ? row_sum(size, slope) * per_element : 0;
      weighted[row - first] = row_sum(size, [&](int64_t i) { return slope(i) * normalized(row, i); }) * per_element;
    }
    for (int64_t i = 0; i < size; i += lanes) {
      Vec of_gamma = zero();
      Vec of_beta = zero();
      for (int64_t row = first; row < end; ++row) {
        const Vec n = normalized(row, i);
        const Vec dy = upstream(row, i);
        of_gamma = hn::MulAdd(dy, n, of_gamma);
        of_beta = of_beta + dy;
        const Vec centred =
            hn::NegMulAdd(n, splat(weighted[row - first]), dy * load(gamma + i) - splat(plain[row - first]));
        store(centred * splat(saved.inverse_deviations[row]), dx + row * size + i, size - i);
      }
      store(load(sums + i) + of_gamma, sums + i);
      store(load(sums + pitch + i) + of_beta, sums + pitch + i);
    }
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(rows_gradient);

namespace {

/// A longer row is summed in float64, like a group, so that its error does not grow with its length.
constexpr int64_t longest_row = 4096;

bool is_by_rows(const SampleNormProblem& p) { return p.pixels == 1 && p.groups == 1 && p.channels <= longest_row; }

/// Group normalization of one sample is batch normalization whose statistics are pooled over each group's channels.
class Groups {
 public:
  explicit Groups(const SampleNormProblem& problem) : p_(problem), memory_(row_count * pitch_) {
    data_shape_->assign({p_.pixels, p_.channels});
    channel_shape_->assign({p_.channels});
  }

  void normalize(int64_t sample, float* y, float* means, float* inverse_deviations) {
    const In x = sample_of(p_.x, sample);
    host_.channel_moments(split_, x, writable(mean), writable(first));
    for (int64_t group = 0; group < p_.groups; ++group) {
      const double centre = p_.is_centered ? average(group, [&](int64_t c) { return row(mean)[c]; }) : 0;
      const double variance =
          average(group, [&](int64_t c) { return row(first)[c] + std::pow(row(mean)[c] - centre, 2); });
      means[group] = static_cast<float>(centre);
      inverse_deviations[group] = static_cast<float>(1 / std::sqrt(variance + p_.epsilon));
    }
    spread(means, mean);
    spread(inverse_deviations, first);
    host_.batch_norm(split_, false, x, readable(row(mean)), readable(row(first)), readable(p_.gamma), readable(p_.beta),
                     {}, {y, DType::float32, &*data_shape_});
  }

  /// Adds to `of_gamma` and `of_beta`.
  void gradient(int64_t sample, const SampleNormSaved& saved, float* dx, float* of_gamma, float* of_beta) {
    const In x = sample_of(p_.x, sample);
    const In dy = sample_of(saved.upstream, sample);
    spread(saved.means + sample * p_.groups, mean);
    host_.batch_norm_sums(split_, dy, x, readable(row(mean)), writable(first), writable(second));
    const auto pixels = static_cast<double>(p_.pixels);
    for (int64_t group = 0; group < p_.groups; ++group) {
      const double scale = saved.inverse_deviations[sample * p_.groups + group];
      const double plain =
          p_.is_centered ? average(group, [&](int64_t c) { return p_.gamma[c] * row(first)[c]; }) / pixels : 0;
      const double weighted = average(group, [&](int64_t c) { return p_.gamma[c] * row(second)[c]; }) / pixels;
      for (int64_t c = group * width_; c < (group + 1) * width_; ++c) {
        of_beta[c] += row(first)[c];
        of_gamma[c] += static_cast<float>(row(second)[c] * scale);
        // dx = first * dy + second * (x - mean) + third.
        row(first)[c] = static_cast<float>(p_.gamma[c] * scale);
        row(second)[c] = static_cast<float>(-weighted * scale * scale * scale);
        row(third)[c] = static_cast<float>(-plain * scale);
      }
    }
    host_.batch_norm_gradient(split_, dy, x, readable(row(mean)), readable(row(first)), readable(row(second)),
                              readable(row(third)), {dx, DType::float32, &*data_shape_});
  }

 private:
  /// Arrays with an entry for each channel.
  enum Row { mean, first, second, third, row_count };

  float* row(Row which) const { return &memory_[which * pitch_]; }
  In readable(const float* values) const { return {values, DType::float32, &*channel_shape_}; }
  Out writable(Row which) const { return {row(which), DType::float32, &*channel_shape_}; }
  In sample_of(const float* batch, int64_t sample) const {
    return {batch + sample * p_.pixels * p_.channels, DType::float32, &*data_shape_};
  }

  template <class Term>
  double average(int64_t group, const Term& term) const {
    double total = 0;
    for (int64_t c = group * width_; c < (group + 1) * width_; ++c) total += term(c);
    return total / static_cast<double>(width_);
  }

  void spread(const float* by_group, Row to) const {
    for (int64_t group = 0; group < p_.groups; ++group) std::fill_n(row(to) + group * width_, width_, by_group[group]);
  }

  const SampleNormProblem& p_;
  Backend& host_ = Device::host().backend();
  const AxisSplit split_{p_.pixels, p_.channels, 1};
  const int64_t width_ = p_.channels / p_.groups;
  const int64_t pitch_ = round_up(p_.channels, cache_line_floats);
  Recycled<Shape> data_shape_;
  Recycled<Shape> channel_shape_;
  Scratch<float> memory_;
};

SampleNormProblem problem_of(const ir::SampleNorm& kind, std::span<const In> in) {
  const Shape& shape = in[ir::SampleNorm::x].shape();
  return {.x = in[ir::SampleNorm::x].as<float>(),
          .gamma = in[ir::SampleNorm::gamma].as<float>(),
          .beta = in[ir::SampleNorm::beta].as<float>(),
          .samples = shape[0],
          .pixels = shape[1],
          .channels = shape[2],
          .groups = kind.groups,
          .epsilon = static_cast<float>(kind.epsilon),
          .is_centered = kind.is_centered};
}

}  // namespace

void run_fused(const ir::SampleNorm& kind, std::span<const In> in, std::span<const Out> out) {
  const SampleNormProblem p = problem_of(kind, in);
  auto* y = out[ir::SampleNorm::normalized].as<float>();
  auto* means = out[ir::SampleNorm::means].as<float>();
  auto* inverse_deviations = out[ir::SampleNorm::inverse_deviations].as<float>();
  parallel_for(p.samples, 2 * p.pixels * p.channels, [&](Share share) {
    if (is_by_rows(p)) {
      HWY_DYNAMIC_DISPATCH(normalize_rows)(p, share, y, means, inverse_deviations);
      return;
    }
    Groups groups(p);
    for (int64_t i = share.begin; i < share.end; ++i)
      groups.normalize(i, y + i * p.pixels * p.channels, means + i * p.groups, inverse_deviations + i * p.groups);
  });
}

void run_fused(const ir::SampleNormGradient& kind, std::span<const In> in, std::span<const Out> out) {
  using Gradient = ir::SampleNormGradient;
  const SampleNormProblem p = problem_of(kind.norm, in);
  const SampleNormSaved saved{in[Gradient::means].as<float>(), in[Gradient::inverse_deviations].as<float>(),
                              in[Gradient::upstream].as<float>()};
  auto* dx = out[Gradient::x].as<float>();
  const int64_t pitch = round_up(p.channels, cache_line_floats);
  const Scratch<float> sums(2 * pitch);
  parallel_sum(p.samples, 4 * p.pixels * p.channels, sums.data(), 2 * pitch, false, [&](Share share, float* own) {
    if (is_by_rows(p)) {
      HWY_DYNAMIC_DISPATCH(rows_gradient)(p, saved, share, dx, own, pitch);
      return;
    }
    Groups groups(p);
    for (int64_t i = share.begin; i < share.end; ++i)
      groups.gradient(i, saved, dx + i * p.pixels * p.channels, own, own + pitch);
  });
  std::copy_n(sums.data(), p.channels, out[Gradient::gamma].as<float>());
  std::copy_n(&sums[pitch], p.channels, out[Gradient::beta].as<float>());
}

}  // namespace tarn::cpu
#endif
