#include "framework/training/finite_weights.hpp"

#include <tarn/tape.hpp>

#include <cmath>

#include "autograd/ops/magnitudes.hpp"
#include "backends/support/fail.hpp"
#include "layers/base/layer_state.hpp"

namespace tarn {

void check_finite_before_saving(const Layer& model, const std::string& path) {
  const NoGradient no_gradient;
  for (const Layer& layer : layers_within(model)) {
    const LayerState& state = layer.impl().state();
    for (const Weight& weight : state.weights) {
      if (!is_floating(weight.variable.dtype())) continue;
      const auto largest = largest_magnitudes({weight.variable.value()}).item<double>();
      const bool may_be_infinite = state.is_users && !weight.is_learned;
      if (std::isfinite(largest) || (may_be_infinite && std::isinf(largest))) continue;
      fail("{} is not written, since the weight '{}' holds {}", path, weight.variable.name(),
           std::isnan(largest) ? "NaN" : "an infinity");
    }
  }
}

}  // namespace tarn
