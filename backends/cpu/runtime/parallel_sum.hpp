#pragma once

#include "backends/support/parallel.hpp"

namespace tarn::cpu {

/// Sets `total` to the sum of what the parts add to their own zeroed array of `size` floats. With `adds`, that
/// sum is added to it.
void parallel_sum(int64_t count, int64_t cost, float* total, int64_t size, bool adds, FunctionRef<Share, float*> work);

}  // namespace tarn::cpu
