#pragma once

#include <tarn/geometry.hpp>

#include <algorithm>
#include <span>

#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/arithmetic.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::cpu {

/// One input sample of a convolution inside its zero padding, where no tap needs a bounds check.
/// Output o and tap t read the pixel at output_offsets()[o] + tap_offsets()[t].
///
/// A 2x2 image of one channel with padding 1 becomes 4x4. A 3x3 kernel then has output offsets {0, 1, 4, 5} and tap
/// offsets {0, 1, 2, 4, 5, 6, 8, 9, 10}.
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

  /// Copies a sample into its padding, and back out of it.
  void pad(const float* sample, float* padded) const {
    float* next = padded;
    for_each_row([&](int64_t from, int64_t to, int64_t count) {
      std::fill(next, padded + to, 0.0F);
      next = std::copy_n(sample + from, count, padded + to);
    });
    std::fill(next, padded + size_, 0.0F);
  }
  void unpad(const float* padded, float* sample) const {
    for_each_row([&](int64_t to, int64_t from, int64_t count) { std::copy_n(padded + from, count, sample + to); });
  }

 private:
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
      : layout_(layout), values_(layout.is_padded() ? layout.size() : 0) {}

  /// The sample inside its padding. It lasts until the next call.
  const float* load(const float* sample) {
    if (!layout_.is_padded()) return sample;
    layout_.pad(sample, values_.data());
    return values_.data();
  }

  /// Sets `sample` to what add(sums) adds to a zeroed padded sample, without the padding.
  template <class Add>
  void accumulate_into(float* sample, const Add& add) {
    float* sums = layout_.is_padded() ? values_.data() : sample;
    std::fill_n(sums, layout_.size(), 0.0F);
    add(sums);
    if (layout_.is_padded()) layout_.unpad(sums, sample);
  }

 private:
  const PaddedLayout& layout_;
  Scratch<float> values_;
};

/// The offset tables of direct convolution.
struct ConvTables {
  ConvGeometry g;
  PaddedLayout layout;
  std::vector<int64_t> outputs;
  std::vector<int64_t> taps;

  explicit ConvTables(const ConvGeometry& geometry)
      : g(geometry), layout(g), outputs(layout.output_offsets()), taps(layout.tap_offsets()) {}

  /// Calls visit(padded sample, offsets of its pixels, offset of the first in the output) for blocks of the output
  /// pixels in `share`, which count over the whole batch.
  template <class Visit>
  void for_each_block(Share share, const float* x, int64_t block, const Visit& visit) const {
    const int64_t pixels = g.output_cells();
    PaddedSample padded(layout);
    for (int64_t sample = share.begin / pixels; sample * pixels < share.end; ++sample) {
      const float* input = padded.load(x + sample * g.input_cells() * g.channels);
      const int64_t last = std::min(pixels, share.end - sample * pixels);
      for (int64_t first = std::max<int64_t>(0, share.begin - sample * pixels); first < last; first += block) {
        visit(input, std::span(outputs).subspan(first, std::min(block, last - first)),
              (sample * pixels + first) * g.filters);
      }
    }
  }
};

}  // namespace tarn::cpu
