#pragma once

namespace tarn {

/// With these, SELU keeps a mean of 0 and a variance of 1.
inline constexpr double selu_scale = 1.0507009873554805;
inline constexpr double selu_alpha = 1.6732632423543772;

}  // namespace tarn
