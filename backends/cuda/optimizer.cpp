#include <cmath>

#include "backends/cuda/launch.hpp"

namespace tarn::cuda {
namespace {

/// As many weights as fit a kernel's arguments, laid end to end.
struct Update {
  static constexpr size_t most_weights = 40;
  static constexpr int most_parts = 4;  ///< A weight and three slots.
  struct Weight {
    int64_t end;
    const float* gradient;
    std::array<const float*, most_parts> state;
    std::array<float*, most_parts> next;
  };

  UpdateRule::Kind kind;
  bool nesterov, amsgrad, centered;
  float weight_decay, momentum, mean_gain, square_gain, epsilon;
  int parts;
  const float* rates;
  const uint8_t* enabled;
  std::array<Weight, most_weights> weights{};

  /// Updates the slots, and gives what to subtract from the weight.
  TARN_HOST_DEVICE float change(float g, float rate, float& first, float& second, float& third) const {
    switch (kind) {
      case UpdateRule::Kind::sgd:
        if (momentum == 0) return rate * g;
        first = momentum * first - rate * g;
        return nesterov ? rate * g - momentum * first : -first;
      case UpdateRule::Kind::adam:
        first += (g - first) * mean_gain;
        second += (g * g - second) * square_gain;
        third = amsgrad && third > second ? third : second;
        return rate * first / (std::sqrt(third) + epsilon);
      case UpdateRule::Kind::rmsprop: {
        first += (g * g - first) * square_gain;
        float mean = momentum > 0 ? third : second;
        mean += (g - mean) * square_gain;
        const float step = rate * g / std::sqrt(first - (centered ? mean * mean : 0) + epsilon);
        third = mean;
        second = momentum > 0 ? momentum * second + step : mean;
        return momentum > 0 ? second : step;
      }
      case UpdateRule::Kind::adagrad: break;
    }
    first += g * g;
    return rate * g / std::sqrt(first + epsilon);
  }

  TARN_HOST_DEVICE void operator()(int64_t element) const {
    if (enabled != nullptr && *enabled == 0) return;
    size_t number = 0;
    while (element >= weights[number].end) ++number;
    const Weight& weight = weights[number];
    const int64_t i = element - (number > 0 ? weights[number - 1].end : 0);
    std::array<float, most_parts> values{};
    for (int k = 0; k < most_parts; ++k) values[k] = k < parts ? weight.state[k][i] : 0;
    if (weight_decay != 0) values[0] -= rates[0] * weight_decay * values[0];
    values[0] -= change(weight.gradient[i], rates[1], values[1], values[2], values[3]);
    for (int k = 0; k < most_parts; ++k) {
      if (k < parts) weight.next[k][i] = values[k];
    }
  }
};

}  // namespace

void CudaBackend::optimizer_step(const UpdateRule& rule, In rates, In enabled, std::span<const In> gradients,
                                 std::span<const In> state, std::span<const Out> next) {
  if (rates.dtype != DType::float32) {
    Backend::optimizer_step(rule, rates, enabled, gradients, state, next);
    return;
  }
  const auto single = [](double value) { return static_cast<float>(value); };
  const size_t parts = state.size() / gradients.size();
  Update update{rule.kind,
                rule.nesterov,
                rule.amsgrad,
                rule.centered,
                single(rule.weight_decay),
                single(rule.momentum),
                single(1 - rule.momentum),
                single(1 - rule.square_decay),
                single(rule.epsilon),
                static_cast<int>(parts),
                rates.as<float>(),
                enabled.as<uint8_t>()};
  for (size_t first = 0; first < gradients.size(); first += Update::most_weights) {
    int64_t end = 0;
    for (size_t i = first; i < std::min(gradients.size(), first + Update::most_weights); ++i) {
      Update::Weight& weight = update.weights[i - first];
      end += gradients[i].size();
      weight = {end, gradients[i].as<float>(), {}, {}};
      for (size_t k = 0; k < parts; ++k) {
        weight.state[k] = state[i * parts + k].as<float>();
        weight.next[k] = next[i * parts + k].as<float>();
      }
    }
    launch(context_, end, update);
  }
}

}  // namespace tarn::cuda
