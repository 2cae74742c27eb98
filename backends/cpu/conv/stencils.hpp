// Which taps reach each pixel of a convolution's result. Pixels that are reached alike form a class, so a kernel needs
// neither a padded copy of its input nor a bounds check, and the input gradient of a stride becomes a plain gather.
//
// One axis of 5 pixels, with 3 taps and padding 1, has three classes:
//
//   pixels    taps      shifts to their sources
//   0         1, 2      0, +1
//   1, 2, 3   0, 1, 2   -1, 0, +1
//   4         0, 1      -1, 0
//
// The classes of several axes are the products of each axis's: an image has its inside, four edges and four corners.
#pragma once

#include <tarn/geometry.hpp>

#include <map>

namespace tarn::cpu {

/// Offsets count floats, and every pixel has `channels` of them on both sides.
class Stencils {
 public:
  /// Target pixel `targets[i]` is the sum over t of source pixel `sources[i] + shifts[t]` times weight `weights[t]`.
  struct Pixels {
    std::vector<int64_t> sources;
    std::vector<int64_t> targets;
  };
  struct Taps {
    std::vector<int64_t> shifts{0};
    std::vector<int64_t> weights{0};
  };

  /// With `is_backward`, the sources are the outputs and the targets the inputs.
  Stencils(const ConvGeometry& g, bool is_backward) : source_size_(g.channels), target_size_(g.channels) {
    int64_t weight_size = g.channels;
    std::array<std::vector<Taps>, 3> classes;
    for (int number = 2; number >= 0; --number) {
      const ConvAxis& axis = g.axes[number];
      std::map<std::vector<int64_t>, size_t> known;
      for (int64_t i = 0; i < (is_backward ? axis.input : axis.output); ++i) {
        const int64_t base = is_backward ? i / axis.stride : i * axis.stride;
        Taps taps{{}, {}};
        for (int64_t tap = 0; tap < axis.kernel; ++tap) {
          const int64_t source = is_backward ? output_reading(axis, i, tap) : input_read_by(axis, i, tap);
          if (source < 0) continue;
          taps.shifts.push_back((source - base) * source_size_);
          taps.weights.push_back(tap * weight_size);
        }
        const auto [entry, is_new] = known.try_emplace(taps.weights, classes[number].size());
        if (is_new) classes[number].push_back(taps);
        positions_[number].push_back({base * source_size_, i * target_size_, entry->second});
      }
      source_size_ *= is_backward ? axis.output : axis.input;
      target_size_ *= is_backward ? axis.input : axis.output;
      weight_size *= axis.kernel;
    }
    row_classes_ = classes[1].size();
    columns_.resize(classes[2].size());
    for (const Position& position : positions_[2]) {
      columns_[position.class_index].sources.push_back(position.source);
      columns_[position.class_index].targets.push_back(position.target);
    }
    for (const Taps& z : classes[0]) {
      for (const Taps& y : classes[1]) {
        for (const Taps& x : classes[2]) taps_.push_back(product(product(z, y), x));
      }
    }
  }

  /// The rows of one sample's target.
  int64_t rows() const { return std::ssize(positions_[0]) * std::ssize(positions_[1]); }
  int64_t row_size() const { return target_size_ / rows(); }

  /// Calls visit(source offset, target offset, pixels, taps) for each class of pixels in a row of the whole batch.
  template <class Visit>
  void for_each_class(int64_t row, const Visit& visit) const {
    const int64_t sample = row / rows();
    const Position& z = positions_[0][row % rows() / std::ssize(positions_[1])];
    const Position& y = positions_[1][row % std::ssize(positions_[1])];
    const Taps* taps = &taps_[(z.class_index * row_classes_ + y.class_index) * columns_.size()];
    for (const Pixels& pixels : columns_) {
      visit(sample * source_size_ + z.source + y.source, sample * target_size_ + z.target + y.target, pixels, *taps);
      ++taps;
    }
  }

 private:
  struct Position {
    int64_t source;
    int64_t target;
    size_t class_index;
  };

  /// The input that a tap of an output reads. Negative if that is padding.
  static int64_t input_read_by(const ConvAxis& axis, int64_t output, int64_t tap) {
    const int64_t input = output * axis.stride + tap * axis.dilation - axis.pad;
    return input < axis.input ? input : -1;
  }

  /// The output whose tap reads an input. Negative if there is none.
  static int64_t output_reading(const ConvAxis& axis, int64_t input, int64_t tap) {
    const int64_t start = input + axis.pad - tap * axis.dilation;
    const bool exists = start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.output;
    return exists ? start / axis.stride : -1;
  }

  static Taps product(const Taps& outer, const Taps& inner) {
    Taps both{{}, {}};
    for (size_t i = 0; i < outer.shifts.size(); ++i) {
      for (size_t j = 0; j < inner.shifts.size(); ++j) {
        both.shifts.push_back(outer.shifts[i] + inner.shifts[j]);
        both.weights.push_back(outer.weights[i] + inner.weights[j]);
      }
    }
    return both;
  }

  int64_t source_size_;
  int64_t target_size_;
  size_t row_classes_ = 0;
  std::array<std::vector<Position>, 3> positions_;
  std::vector<Pixels> columns_;
  std::vector<Taps> taps_;
};

}  // namespace tarn::cpu
