// Any convolution in one group equals a dense one at stride 1 with fewer taps and more channels. The input is copied so
// that each pixel holds several of its neighbours, its phases, as channels. Along one axis:
//
//   stride 2, taps 0 to 3   pixel i holds x[2i] and x[2i + 1]   phase 0 gets taps 0, 2; phase 1 gets taps 1, 3
//   7 taps as runs of 4     pixel i holds x[i] and x[i + 4]     phase 0 gets taps 0 to 3; phase 1 gets 4 to 6 and 0.0
//   3 taps, all folded      pixel i holds x[i] to x[i + 2]      each phase gets one tap
//
// This is how Winograd's few shapes of tile serve strided, transposed, long and three-dimensional kernels.
#pragma once

#include <optional>

#include "backends/cpu/conv/conv_plan.hpp"

namespace tarn::cpu {

struct AxisFold {
  int64_t phases = 1;
  /// Inner tap t of phase p is the kernel's tap t * tap_step + p * phase_step, or zero if there is no such tap.
  int64_t tap_step = 1;
  int64_t phase_step = 0;
};

struct Fold {
  ConvGeometry outer;
  ConvGeometry inner;
  std::array<AxisFold, 3> axes{};
  bool is_needed = false;  ///< If not, `inner` is `outer`.

  int64_t phases() const { return axes[0].phases * axes[1].phases * axes[2].phases; }
};

/// The fold whose inner kernel has these taps down and across, and one in depth, if there is one.
std::optional<Fold> fold_to(const ConvGeometry& g, int64_t tap_rows, int64_t tap_columns);

/// The passes of `fold.outer`, from those of `fold.inner`.
std::unique_ptr<ConvPlan> folded_conv(const Fold& fold, std::unique_ptr<ConvPlan> inner);
std::unique_ptr<ConvPlan> folded_input_gradient(const Fold& fold, std::unique_ptr<ConvPlan> inner);
std::unique_ptr<FilterPlan> folded_filter_gradient(const Fold& fold, std::unique_ptr<FilterPlan> inner);

}  // namespace tarn::cpu
