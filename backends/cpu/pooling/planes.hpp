// Channels-first data reaches the kernels as planes of one channel, whose rows leave most of a vector empty or need
// gathers. Small planes are instead transposed in groups, while they are in the cache, and pooled as channels-last
// data.
#pragma once

#include <tarn/backend.hpp>

#include "backends/support/parallel.hpp"

namespace tarn::cpu {

/// Calls pool(geometry, inputs, outputs) on the data as it is or on groups of transposed planes, whichever is faster.
/// All elements take 4 bytes, and an output may be absent.
void pool_in_best_layout(const PoolGeometry& geometry, std::span<const In> inputs, std::span<const Out> outputs,
                         FunctionRef<const PoolGeometry&, std::span<const In>, std::span<const Out>> pool);

}  // namespace tarn::cpu
