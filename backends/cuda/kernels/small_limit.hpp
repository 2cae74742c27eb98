#pragma once

#include <cstdint>

namespace tarn::cuda {

/// Up to this size, one block does an op in about the time that a launch takes. See small_steps.hpp.
inline constexpr int64_t most_small_elements = 2048;

}  // namespace tarn::cuda
