#pragma once

#include "backends/core/threefry.hpp"

namespace tarn::cpu {

/// `count` uniform numbers of a stream, from its element `first` on.
void draw_uniform(const RandomStream& stream, int64_t first, int64_t count, float* y);

}  // namespace tarn::cpu
