#pragma once

#include <tarn/layer.hpp>

namespace tarn {

/// A list broadcasts along the last axis.
struct RescalingOptions {
  Numbers scale = 1;
  Numbers offset = 0;
  std::string name{};
};
/// x * scale + offset.
using Rescaling = BuiltinLayer<"Rescaling", RescalingOptions>;

}  // namespace tarn
