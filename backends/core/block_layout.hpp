#pragma once

#include <tarn/ir/kinds.hpp>

#include "backends/core/layouts.hpp"

namespace tarn {

/// Where a block lies in the whole. Selecting 4:0:-2 on axis 1 of shape (3, 5) gives offset 4 and strides {5, -2}.
struct BlockLayout : RowMajor {
  explicit BlockLayout(const ir::Placement& at) : RowMajor(at.whole) {
    Layout& layout = **this;
    for (int axis = 0; axis < at.whole.rank(); ++axis) {
      layout.offset += at.starts[axis] * layout.strides[axis];
      if (at.block[axis] > 1) layout.strides[axis] *= at.steps[axis];
    }
  }
};

}  // namespace tarn
