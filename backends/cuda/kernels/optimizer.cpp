#include <cmath>

#include "backends/cuda/kernels/launch.hpp"

namespace tarn::cuda {
namespace {

/// As many weights as fit a kernel's arguments. A thread updates four neighbouring elements.
struct Update {
  static constexpr size_t most_weights = 47;
  static constexpr int most_parts = 4;  ///< A weight and three slots.
  struct Weight {
    int64_t size;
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
  BlockList<Weight, most_weights> weights{};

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

  TARN_HOST_DEVICE void update(const Weight& weight, int64_t first) const {
    std::array<Floats<wide_lanes>, most_parts> values{};
    TARN_UNROLL
    for (int k = 0; k < most_parts; ++k) {
      if (k < parts) values[k] = load_within(weight.state[k], first, weight.size);
    }
    const Floats<wide_lanes> gradient = load_within(weight.gradient, first, weight.size);
    TARN_UNROLL
    for (int lane = 0; lane < wide_lanes; ++lane) {
      if (weight_decay != 0) values[0][lane] -= rates[0] * weight_decay * values[0][lane];
      values[0][lane] -= change(gradient[lane], rates[1], values[1][lane], values[2][lane], values[3][lane]);
    }
    TARN_UNROLL
    for (int k = 0; k < most_parts; ++k) {
      if (k < parts) store_within(values[k], weight.next[k], first, weight.size);
    }
  }

  TARN_DEVICE void operator()(int64_t block) const {
    if (enabled != nullptr && *enabled == 0) return;
    const auto found = weights.find(block);
    each_thread_alone([&](int thread) {
      const int64_t first = (found.block * block_threads + thread) * wide_lanes;
      if (first < found.entry.size) update(found.entry, first);
    });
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
  for (size_t i = 0; i < gradients.size(); ++i) {
    Update::Weight weight{gradients[i].size(), gradients[i].as<float>(), {}, {}};
    for (size_t k = 0; k < parts; ++k) {
      weight.state[k] = state[i * parts + k].as<float>();
      weight.next[k] = next[i * parts + k].as<float>();
    }
    update.weights.add(weight, pieces(weight.size, block_threads * wide_lanes));
    if (!update.weights.is_full() && i + 1 < gradients.size()) continue;
    launch_blocks(context_, update.weights.block_count(), update);
    update.weights.clear();
  }
}

}  // namespace tarn::cuda
