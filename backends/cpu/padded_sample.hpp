#pragma once

#include <tarn/geometry.hpp>

#include <algorithm>

#include "backends/arithmetic.hpp"
#include "backends/cpu/allocator.hpp"

namespace tarn::cpu {

/// One input sample of a convolution inside its zero padding, where no tap needs a bounds check.
/// Output o and tap t read the pixel at output_offsets()[o] + tap_offsets()[t].
class PaddedLayout {
 public:
  explicit PaddedLayout(const ConvGeometry& geometry) : axes_(geometry.axes), channels_(geometry.channels) {
    size_ = channels_;
    for (int number = 2; number >= 0; --number) {
      const ConvAxis& axis = axes_[number];
      const int64_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
      const int64_t length = std::max(reach, axis.pad + axis.input);
      is_padded_ = is_padded_ || length > axis.input;
      strides_[number] = size_;
      size_ = checked_multiply(size_, length);
    }
  }

  /// If not, a sample is read where it lies.
  bool is_padded() const { return is_padded_; }
  int64_t size() const { return size_; }
  std::vector<int64_t> output_offsets() const { return offsets(&ConvAxis::output, &ConvAxis::stride); }
  std::vector<int64_t> tap_offsets() const { return offsets(&ConvAxis::kernel, &ConvAxis::dilation); }

  /// Calls visit(offset in the plain sample, offset in the padded one, length) for each row.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    const int64_t length = axes_[2].input * channels_;
    for (int64_t z = 0; z < axes_[0].input; ++z) {
      for (int64_t y = 0; y < axes_[1].input; ++y) {
        visit((z * axes_[1].input + y) * length,
              (z + axes_[0].pad) * strides_[0] + (y + axes_[1].pad) * strides_[1] + axes_[2].pad * strides_[2], length);
      }
    }
  }

 private:
  std::vector<int64_t> offsets(int64_t ConvAxis::*count, int64_t ConvAxis::*step) const {
    std::vector<int64_t> result;
    result.reserve(axes_[0].*count * axes_[1].*count * axes_[2].*count);
    const auto along = [&](int axis, int64_t i) { return i * axes_[axis].*step * strides_[axis]; };
    for (int64_t z = 0; z < axes_[0].*count; ++z) {
      for (int64_t y = 0; y < axes_[1].*count; ++y) {
        for (int64_t x = 0; x < axes_[2].*count; ++x) result.push_back(along(0, z) + along(1, y) + along(2, x));
      }
    }
    return result;
  }

  std::array<ConvAxis, 3> axes_;
  int64_t channels_;
  std::array<int64_t, 3> strides_{};
  int64_t size_ = 0;
  bool is_padded_ = false;
};

/// One thread's copy of the sample it is working on.
class PaddedSample {
 public:
  explicit PaddedSample(const PaddedLayout& layout)
      : layout_(layout), values_(layout.is_padded() ? layout.size() : 0, 0.0F) {}

  const float* holding(const float* sample) {
    if (!layout_.is_padded()) return sample;
    layout_.for_each_row(
        [&](int64_t from, int64_t to, int64_t count) { std::copy_n(sample + from, count, &values_[to]); });
    return values_.data();
  }

  /// Sets `sample` to what add(sums) adds to a zeroed padded sample, without the padding.
  template <class Add>
  void accumulate_into(float* sample, const Add& add) {
    float* sums = layout_.is_padded() ? values_.data() : sample;
    std::fill_n(sums, layout_.size(), 0.0F);
    add(sums);
    if (!layout_.is_padded()) return;
    layout_.for_each_row(
        [&](int64_t to, int64_t from, int64_t count) { std::copy_n(sums + from, count, sample + to); });
  }

 private:
  const PaddedLayout& layout_;
  Scratch<float> values_;
};

/// Calls visit(sample, first, count) for the output pixels from `begin` to `end`, counted over the whole batch.
template <class Visit>
void for_each_sample(int64_t begin, int64_t end, int64_t pixels, const Visit& visit) {
  while (begin < end) {
    const int64_t first = begin % pixels;
    const int64_t count = std::min(pixels - first, end - begin);
    visit(begin / pixels, first, count);
    begin += count;
  }
}

}  // namespace tarn::cpu
