#include "backends/cpu/conv/folding.hpp"

#include "backends/cpu/conv/pixels.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/support/arithmetic.hpp"

namespace tarn::cpu {
namespace {

/// Stands for a position in the padding, or for a tap that the kernel lacks.
constexpr int64_t nowhere = -1;

/// Sets `fold` and `inner`, and says whether the axis can be given `taps` taps.
bool fold_axis(const ConvAxis& axis, int64_t taps, AxisFold& fold, ConvAxis& inner) {
  inner = {.output = axis.output, .kernel = taps};
  if (taps > 1 && axis.stride > 1) {
    if (axis.dilation > 1 || ceil_divide(axis.kernel, axis.stride) != taps) return false;
    fold = {.phases = axis.stride, .tap_step = axis.stride, .phase_step = 1};
  } else {
    if (taps > 1 && axis.kernel == 1) return false;
    fold = {.phases = ceil_divide(axis.kernel, taps), .tap_step = 1, .phase_step = taps};
    inner.dilation = taps > 1 ? axis.dilation : 1;
  }
  inner.input = axis.output + (taps - 1) * inner.dilation;
  return true;
}

/// Copies between the two forms of an image and of a kernel.
class Folder {
 public:
  explicit Folder(const Fold& fold) : fold_(fold), outer_(fold_.outer), inner_(fold_.inner) {
    int64_t pixel_pitch = inner_.channels;
    int64_t phase_pitch = outer_.channels;
    for (size_t number = 3; number-- > 0;) {
      const ConvAxis& axis = outer_.axes[number];
      readers_[number].resize(axis.input);
      for (int64_t i = 0; i < inner_.axes[number].input; ++i) {
        for (int64_t phase = 0; phase < fold.axes[number].phases; ++phase) {
          const int64_t source = i * axis.stride + phase * fold.axes[number].phase_step * axis.dilation - axis.pad;
          const bool is_inside = source >= 0 && source < axis.input;
          sources_[number].push_back(is_inside ? source : nowhere);
          if (is_inside) readers_[number][source].push_back(i * pixel_pitch + phase * phase_pitch);
        }
      }
      pixel_pitch *= inner_.axes[number].input;
      phase_pitch *= fold.axes[number].phases;
    }
  }

  const Fold& fold() const { return fold_; }
  int64_t outer_sample() const { return outer_.input_cells() * outer_.channels; }
  int64_t inner_sample() const { return inner_.input_cells() * inner_.channels; }
  int64_t output_sample() const { return outer_.output_cells() * outer_.filters; }

  /// Calls visit(first sample, count, room for their folded images) for as many at a time as the caches hold.
  template <class Visit>
  void for_each_chunk(int64_t batch, bool is_whole_batch_better, const Visit& visit) const {
    constexpr int64_t floats_per_thread = 96 << 10;
    constexpr int64_t most_floats = 16 << 20;
    const int64_t threads = part_count(batch, inner_sample());
    const int64_t each =
        std::max<int64_t>(1, (is_whole_batch_better ? most_floats : floats_per_thread) / inner_sample());
    const int64_t chunk = std::min(batch, each * threads);
    const Scratch<float> folded(chunk * inner_sample());
    for (int64_t first = 0; first < batch; first += chunk) visit(first, std::min(chunk, batch - first), folded.data());
  }

  void fold_images(const float* x, int64_t count, float* folded) const {
    const int64_t height = inner_.axes[1].input;
    const int64_t rows = inner_.axes[0].input * height;
    const int64_t row_size = inner_sample() / rows;
    parallel_for(count * rows, row_size, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row)
        fold_row(x + row / rows * outer_sample(), row % rows / height, row % height, folded + row * row_size);
    });
  }

  /// The transpose of `fold_images`, into the call's y, with its bias, ReLU and epilogue. Each pixel gathers its terms.
  void unfold_images(const float* folded, const ConvCall& call) const {
    const int64_t channels = outer_.channels;
    const int64_t height = outer_.axes[1].input;
    const int64_t rows = outer_.axes[0].input * height;
    const int64_t row_size = outer_.axes[2].input * channels;
    const ScratchVector<float> zeros(channels + cache_line_floats);
    parallel_for(call.batch * rows, inner_sample() / rows + row_size, [&](Share share) {
      Finisher finisher(call, share.begin * row_size);
      ScratchVector<const float*> lines;
      for (int64_t row = share.begin; row < share.end; ++row) {
        lines.clear();
        for (const int64_t z : readers_[0][row % rows / height]) {
          for (const int64_t y : readers_[1][row % height])
            lines.push_back(folded + row / rows * inner_sample() + z + y);
        }
        sum_pixels({lines, readers_[2], channels, call.bias != nullptr ? call.bias : zeros.data(), call.relu},
                   call.y + row * row_size);
        finisher.reach((row + 1) * row_size, row + 1 == share.end);
      }
    });
  }

  /// Calls visit(offset in the kernel or `nowhere`, offset in the folded kernel, size) for each (channels, filters)
  /// matrix.
  template <class Visit>
  void for_each_tap(const Visit& visit) const {
    const int64_t size = outer_.channels * outer_.filters;
    for (int64_t number = 0; number < inner_.taps() * fold_.phases(); ++number) {
      int64_t taps_left = number / fold_.phases();
      int64_t phases_left = number % fold_.phases();
      int64_t source = 0;
      int64_t pitch = size;
      for (size_t axis = 3; axis-- > 0 && source != nowhere;) {
        const AxisFold& own = fold_.axes[axis];
        const int64_t tap =
            taps_left % inner_.axes[axis].kernel * own.tap_step + phases_left % own.phases * own.phase_step;
        source = tap < outer_.axes[axis].kernel ? source + tap * pitch : nowhere;
        pitch *= outer_.axes[axis].kernel;
        taps_left /= inner_.axes[axis].kernel;
        phases_left /= own.phases;
      }
      visit(source, number * size, size);
    }
  }

 private:
  void fold_row(const float* image, int64_t inner_z, int64_t inner_y, float* target) const {
    const int64_t channels = outer_.channels;
    const int64_t across = fold_.axes[2].phases;
    for (int64_t z_phase = 0; z_phase < fold_.axes[0].phases; ++z_phase) {
      const int64_t z = sources_[0][inner_z * fold_.axes[0].phases + z_phase];
      for (int64_t y_phase = 0; y_phase < fold_.axes[1].phases; ++y_phase) {
        const int64_t y = sources_[1][inner_y * fold_.axes[1].phases + y_phase];
        const bool has_line = z != nowhere && y != nowhere;
        const float* line =
            has_line ? image + (z * outer_.axes[1].input + y) * outer_.axes[2].input * channels : nullptr;
        copy_pixels({line, sources_[2], channels, across, inner_.channels}, target);
        target += across * channels;
      }
    }
  }

  const Fold fold_;
  const ConvGeometry& outer_;
  const ConvGeometry& inner_;
  std::array<std::vector<int64_t>, 3> sources_;  ///< For each axis, by inner position and phase.
  /// For each axis, by outer position: the offsets along that axis of its copies in the folded image.
  std::array<std::vector<std::vector<int64_t>>, 3> readers_;
};

/// The forward pass or the input gradient.
class FoldedConv final : public ConvPlan {
 public:
  FoldedConv(const Fold& fold, std::unique_ptr<ConvPlan> inner, bool is_backward)
      : folder_(fold), inner_(std::move(inner)), is_backward_(is_backward) {}

  std::string algorithm() const override { return "folded " + inner_->algorithm(); }
  bool suits_tiles() const override { return inner_->suits_tiles(); }
  int64_t packed_size() const override { return std::max(inner_->packed_size(), folded_size()); }

  std::string packing() const override {
    std::string text = inner_->packed_size() > 0 ? inner_->packing() : "plain";
    for (size_t axis = 0; axis < 3; ++axis) {
      const AxisFold& own = folder_.fold().axes[axis];
      text += fmt::format(", {} phases of {} by {} and {}", own.phases, folder_.fold().inner.axes[axis].kernel,
                          own.tap_step, own.phase_step);
    }
    return text;
  }

  void pack(const float* kernel, float* packed) const override {
    const bool packs_again = inner_->packed_size() > 0;
    const Scratch<float> spare(packs_again ? folded_size() : 0);
    float* folded = packs_again ? spare.data() : packed;
    folder_.for_each_tap([&](int64_t from, int64_t to, int64_t size) {
      if (from == nowhere) {
        std::fill_n(folded + to, size, 0.0F);
      } else {
        std::copy_n(kernel + from, size, folded + to);
      }
    });
    if (packs_again) inner_->pack(folded, packed);
  }

  void run(const ConvCall& call) const override {
    folder_.for_each_chunk(call.batch, !suits_tiles(), [&](int64_t first, int64_t count, float* folded) {
      if (is_backward_) {
        inner_->run({count, call.x + first * folder_.output_sample(), call.packed, folded});
        ConvCall chunk = call;
        chunk.batch = count;
        chunk.y += first * folder_.outer_sample();
        folder_.unfold_images(folded, chunk);
      } else {
        folder_.fold_images(call.x + first * folder_.outer_sample(), count, folded);
        inner_->run({count, folded, call.packed, call.y + first * folder_.output_sample(), call.bias, call.relu,
                     call.epilogue});
      }
    });
  }

 private:
  int64_t folded_size() const { return folder_.fold().inner.kernel_size(); }

  Folder folder_;
  std::unique_ptr<ConvPlan> inner_;
  bool is_backward_;
};

class FoldedFilterGradient final : public FilterPlan {
 public:
  FoldedFilterGradient(const Fold& fold, std::unique_ptr<FilterPlan> inner) : folder_(fold), inner_(std::move(inner)) {}

  std::string algorithm() const override { return "folded " + inner_->algorithm(); }
  bool suits_tiles() const override { return inner_->suits_tiles(); }
  int64_t sums_size() const override { return inner_->sums_size(); }
  bool sums_are_final() const override { return false; }

  void sum(const FilterCall& call) const override {
    folder_.for_each_chunk(call.batch, !suits_tiles(), [&](int64_t first, int64_t count, float* folded) {
      folder_.fold_images(call.x + first * folder_.outer_sample(), count, folded);
      inner_->sum({count, folded, call.dy + first * folder_.output_sample(), call.sums, call.adds || first > 0});
    });
  }

  void finish(const float* sums, float* dkernel) const override {
    const Scratch<float> finished(inner_->sums_are_final() ? 0 : folder_.fold().inner.kernel_size());
    if (!inner_->sums_are_final()) inner_->finish(sums, finished.data());
    const float* folded = inner_->sums_are_final() ? sums : finished.data();
    folder_.for_each_tap([&](int64_t to, int64_t from, int64_t size) {
      if (to != nowhere) std::copy_n(folded + from, size, dkernel + to);
    });
  }

 private:
  Folder folder_;
  std::unique_ptr<FilterPlan> inner_;
};

}  // namespace

std::optional<Fold> fold_to(const ConvGeometry& g, int64_t tap_rows, int64_t tap_columns) {
  Fold fold{g, g};
  const std::array<int64_t, 3> taps{1, tap_rows, tap_columns};
  for (size_t number = 0; number < 3; ++number) {
    const ConvAxis& axis = g.axes[number];
    if (!fold_axis(axis, taps[number], fold.axes[number], fold.inner.axes[number])) return std::nullopt;
    const bool is_plain =
        axis.kernel == taps[number] && axis.stride == 1 && (axis.kernel > 1 || axis.input == axis.output);
    fold.is_needed = fold.is_needed || !is_plain;
  }
  fold.inner.channels *= fold.phases();
  if (!fold.is_needed) fold.inner = g;
  return fold;
}

std::unique_ptr<ConvPlan> folded_conv(const Fold& fold, std::unique_ptr<ConvPlan> inner) {
  if (!fold.is_needed) return inner;
  return std::make_unique<FoldedConv>(fold, std::move(inner), false);
}

std::unique_ptr<ConvPlan> folded_input_gradient(const Fold& fold, std::unique_ptr<ConvPlan> inner) {
  if (!fold.is_needed) return inner;
  return std::make_unique<FoldedConv>(fold, std::move(inner), true);
}

std::unique_ptr<FilterPlan> folded_filter_gradient(const Fold& fold, std::unique_ptr<FilterPlan> inner) {
  if (!fold.is_needed) return inner;
  return std::make_unique<FoldedFilterGradient>(fold, std::move(inner));
}

}  // namespace tarn::cpu
