#pragma once

#include <tarn/dtype.hpp>

#include "backends/cpu/runtime/allocator.hpp"

namespace tarn::cpu {

/// A sparse matrix: output j has the taps from starts[j] up to starts[j + 1].
struct TapTable {
  struct Tap {
    int64_t source;
    float weight;
  };
  ScratchVector<int64_t> starts;
  ScratchVector<Tap> taps;
};

/// One channels-last image, and the position that each output pixel reads.
struct WarpedImage {
  int64_t height;
  int64_t width;
  int64_t channels;
  const float* rows;
  const float* columns;
};

}  // namespace tarn::cpu
