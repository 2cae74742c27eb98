// Which taps reach each cell of a convolution's result. Cells that are reached alike form a class, so a kernel needs
// neither a padded copy of its input nor a bounds check, and the input gradient of a stride becomes a plain gather.
#pragma once

#include <tarn/geometry.hpp>

#include <map>

namespace tarn::cpu {

/// Offsets count floats, and every cell has `channels` of them on both sides.
class Stencils {
 public:
  /// Target cell `targets[i]` is the sum over t of source cell `sources[i] + shifts[t]` times weight `weights[t]`.
  struct Cells {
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
          const int64_t reach =
              is_backward ? i + axis.pad - tap * axis.dilation : base + tap * axis.dilation - axis.pad;
          const int64_t source = is_backward ? reach / axis.stride : reach;
          if (reach < 0 || source >= (is_backward ? axis.output : axis.input) ||
              (is_backward && reach % axis.stride != 0))
            continue;
          taps.shifts.push_back((source - base) * source_size_);
          taps.weights.push_back(tap * weight_size);
        }
        const auto [entry, is_new] = known.try_emplace(taps.weights, classes[number].size());
        if (is_new) classes[number].push_back(taps);
        places_[number].push_back({base * source_size_, i * target_size_, entry->second});
      }
      source_size_ *= is_backward ? axis.output : axis.input;
      target_size_ *= is_backward ? axis.input : axis.output;
      weight_size *= axis.kernel;
    }
    row_classes_ = classes[1].size();
    columns_.resize(classes[2].size());
    for (const Place& place : places_[2]) {
      columns_[place.kind].sources.push_back(place.source);
      columns_[place.kind].targets.push_back(place.target);
    }
    for (const Taps& z : classes[0]) {
      for (const Taps& y : classes[1]) {
        for (const Taps& x : classes[2]) taps_.push_back(product(product(z, y), x));
      }
    }
  }

  /// The rows of one sample's target.
  int64_t rows() const { return std::ssize(places_[0]) * std::ssize(places_[1]); }

  /// Calls visit(source offset, target offset, cells, taps) for each class of cells in a row of the whole batch.
  template <class Visit>
  void for_each_class(int64_t row, const Visit& visit) const {
    const int64_t sample = row / rows();
    const Place& z = places_[0][row % rows() / std::ssize(places_[1])];
    const Place& y = places_[1][row % std::ssize(places_[1])];
    const Taps* taps = &taps_[(z.kind * row_classes_ + y.kind) * columns_.size()];
    for (const Cells& cells : columns_)
      visit(sample * source_size_ + z.source + y.source, sample * target_size_ + z.target + y.target, cells, *taps++);
  }

 private:
  struct Place {
    int64_t source;
    int64_t target;
    size_t kind;
  };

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
  std::array<std::vector<Place>, 3> places_;
  std::vector<Cells> columns_;
  std::vector<Taps> taps_;
};

}  // namespace tarn::cpu
