// Softmax, and the cross-entropy of class numbers. Each subtracts a row's largest logit, so that nothing overflows.

#include <cmath>

#include "backends/cpu/kernels/fused_kernels.hpp"
#include "backends/cpu/kernels/panel.hpp"
#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/softmax.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

constexpr float lowest_logit = -std::numeric_limits<float>::infinity();
/// Rows up to this long, such as the classes of a pixel, would leave most of a vector empty. So `lanes` of them are
/// transposed, and each takes one lane.
constexpr int64_t longest_short_row = 32;

/// A row's largest logit, and the sum of the exponentials relative to it. Keeping them apart keeps their digits.
struct Normalizer {
  float largest;
  float total;
};

/// `powers`, if given, gets those exponentials.
HWY_INLINE Normalizer normalize_row(const float* x, int64_t size, float* powers) {
  const auto logits = [&](int64_t i) {
    return hn::IfThenElse(first_lanes(size - i), load(x + i), splat(lowest_logit));
  };
  Vec largest = splat(lowest_logit);
  for (int64_t i = 0; i < size; i += lanes) largest = hn::Max(largest, logits(i));
  largest = hn::MaxOfLanes(Floats(), largest);
  Vec totals = zero();
  for (int64_t i = 0; i < size; i += lanes) {
    const Vec power = exp_of_nonpositive(logits(i) - largest);
    totals = totals + power;
    if (powers != nullptr) store(power, powers + i, size - i);
  }
  return {hn::GetLane(largest), lane_sum(totals)};
}

/// Up to `lanes` short rows, each in its own lane.
class ShortRows {
 public:
  HWY_INLINE ShortRows(const float* x, int64_t count, int64_t size) : count_(count), size_(size), totals_(zero()) {
    if (count < lanes) std::fill_n(shifted_, size * lanes, 0.0F);
    cpu::copy_matrix({x, 1, size}, size, count, shifted_, lanes);
    Vec largest = splat(lowest_logit);
    for (int64_t j = 0; j < size; ++j) largest = hn::Max(largest, load(shifted_ + j * lanes));
    for (int64_t j = 0; j < size; ++j) {
      const Vec shifted = load(shifted_ + j * lanes) - largest;
      const Vec power = exp_of_nonpositive(shifted);
      store(shifted, shifted_ + j * lanes);
      store(power, powers_ + j * lanes);
      totals_ = totals_ + power;
    }
  }

  HWY_INLINE Vec log_totals() const { return hn::IfThenElse(is_nan(totals_), totals_, hn::Log(Floats(), totals_)); }
  HWY_INLINE float shifted(int64_t row, int64_t column) const { return shifted_[column * lanes + row]; }

  /// Writes the probabilities times each row's factor.
  HWY_INLINE void write_probabilities(Vec factors, float* y) {
    for (int64_t j = 0; j < size_; ++j) store(load(powers_ + j * lanes) / totals_ * factors, powers_ + j * lanes);
    cpu::copy_matrix({powers_, 1, lanes}, count_, size_, y, size_);
  }

  HWY_INLINE void write_logarithms(float* y) {
    const Vec logs = log_totals();
    for (int64_t j = 0; j < size_; ++j) store(load(shifted_ + j * lanes) - logs, powers_ + j * lanes);
    cpu::copy_matrix({powers_, 1, lanes}, count_, size_, y, size_);
  }

 private:
  int64_t count_;
  int64_t size_;
  Vec totals_;
  float shifted_[(longest_short_row + 1) * lanes];
  float powers_[(longest_short_row + 1) * lanes];
};

/// The number of rows has no say, so that a row's bits do not depend on its batch.
bool is_short(int64_t size) { return lanes > 1 && size <= longest_short_row; }

void softmax_rows(bool take_log, const float* x, float* y, Share rows, int64_t size) {
  if (is_short(size)) {
    for (int64_t row = rows.begin; row < rows.end; row += lanes) {
      ShortRows block(x + row * size, std::min(lanes, rows.end - row), size);
      if (take_log) {
        block.write_logarithms(y + row * size);
      } else {
        block.write_probabilities(splat(1), y + row * size);
      }
    }
    return;
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* logits = x + row * size;
    float* result = y + row * size;
    const Normalizer found = normalize_row(logits, size, take_log ? nullptr : result);
    if (take_log) {
      const Vec log_total = splat(std::log(found.total));
      fill_vectors(result, 0, size, [&](int64_t i) { return load(logits + i) - splat(found.largest) - log_total; });
    } else {
      fill_vectors(result, 0, size, [&](int64_t i) { return load(result + i) / splat(found.total); });
    }
  }
}

void cross_entropy_rows(const float* x, const int64_t* labels, float* losses, Share rows, int64_t size) {
  if (is_short(size)) {
    for (int64_t row = rows.begin; row < rows.end; row += lanes) {
      const int64_t count = std::min(lanes, rows.end - row);
      const ShortRows block(x + row * size, count, size);
      store(block.log_totals(), losses + row, count);
      for (int64_t i = 0; i < count; ++i) losses[row + i] -= block.shifted(i, checked_index(labels[row + i], size));
    }
    return;
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Normalizer found = normalize_row(x + row * size, size, nullptr);
    losses[row] = std::log(found.total) - (x[row * size + checked_index(labels[row], size)] - found.largest);
  }
}

/// upstream * (softmax - one-hot label).
void cross_entropy_gradient_rows(const float* x, const int64_t* labels, const float* upstream, float* dx, Share rows,
                                 int64_t size) {
  if (is_short(size)) {
    for (int64_t row = rows.begin; row < rows.end; row += lanes)
      ShortRows(x + row * size, std::min(lanes, rows.end - row), size)
          .write_probabilities(load(upstream + row), dx + row * size);
  } else {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* result = dx + row * size;
      const Vec total = splat(normalize_row(x + row * size, size, result).total);
      fill_vectors(result, 0, size, [&](int64_t i) { return load(result + i) / total * splat(upstream[row]); });
    }
  }
  for (int64_t row = rows.begin; row < rows.end; ++row)
    dx[row * size + checked_index(labels[row], size)] -= upstream[row];
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(cross_entropy_rows);
HWY_EXPORT(cross_entropy_gradient_rows);

namespace {

template <class Work>
void for_each_share_of_rows(In logits, const Work& work) {
  constexpr int64_t exponential_cost = 4;
  const int64_t size = logits.shape()[-1];
  parallel_for(logits.size() / size, exponential_cost * size, [&](Share rows) { work(rows, size); });
}

}  // namespace

void CpuBackend::softmax(bool take_log, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::softmax(take_log, x, y);
    return;
  }
  for_each_share_of_rows(x, [&](Share rows, int64_t size) {
    HWY_DYNAMIC_DISPATCH(softmax_rows)(take_log, x.as<float>(), y.as<float>(), rows, size);
  });
}

void run_fused(const ir::CrossEntropy& /*kind*/, std::span<const In> in, std::span<const Out> out) {
  using enum ir::CrossEntropy::Operand;
  for_each_share_of_rows(in[logits], [&](Share rows, int64_t size) {
    HWY_DYNAMIC_DISPATCH(cross_entropy_rows)
    (in[logits].as<float>(), in[labels].as<int64_t>(), out[0].as<float>(), rows, size);
  });
}

void run_fused(const ir::CrossEntropyGradient& /*kind*/, std::span<const In> in, std::span<const Out> out) {
  using enum ir::CrossEntropyGradient::Operand;
  for_each_share_of_rows(in[logits], [&](Share rows, int64_t size) {
    HWY_DYNAMIC_DISPATCH(cross_entropy_gradient_rows)
    (in[logits].as<float>(), in[labels].as<int64_t>(), in[upstream].as<float>(), out[0].as<float>(), rows, size);
  });
}

}  // namespace tarn::cpu
#endif
