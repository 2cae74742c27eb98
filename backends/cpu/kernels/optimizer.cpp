// The fused optimizer step: one pass over each weight and its slots, whose order UpdateRule gives.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// change(gradient, slots) updates the slots and returns what to subtract from the weight.
template <class Change>
HWY_INLINE void update_weights(float decay, const float* gradient, std::span<const In> state, std::span<const Out> next,
                               Share share, const Change& change) {
  constexpr size_t most_slots = 3;
  for (int64_t i = share.begin; i < share.end; i += lanes) {
    Vec slots[most_slots] = {zero(), zero(), zero()};
    for (size_t k = 0; k < most_slots; ++k) {
      if (k + 1 < state.size()) slots[k] = load(state[k + 1].as<float>() + i);
    }
    const Vec weight = load(state[0].as<float>() + i);
    const Vec decayed = decay == 0 ? weight : hn::NegMulAdd(weight, splat(decay), weight);
    store(decayed - change(load(gradient + i), slots), next[0].as<float>() + i, share.end - i);
    for (size_t k = 0; k < most_slots; ++k) {
      if (k + 1 < state.size()) store(slots[k], next[k + 1].as<float>() + i, share.end - i);
    }
  }
}

void optimizer_step(const UpdateRule& rule, const float* rates, const float* gradient, std::span<const In> state,
                    std::span<const Out> next, Share share) {
  const auto constant = [](double value) { return splat(static_cast<float>(value)); };
  const Vec rate = splat(rates[1]);
  const Vec momentum = constant(rule.momentum);
  const Vec mean_gain = constant(1 - rule.momentum);
  const Vec square_gain = constant(1 - rule.square_decay);
  const Vec epsilon = constant(rule.epsilon);
  const auto run = [&](const auto& change) {
    update_weights(static_cast<float>(rates[0] * rule.weight_decay), gradient, state, next, share, change);
  };
  switch (rule.kind) {
    case UpdateRule::Kind::sgd:
      run([&](Vec g, Vec* slots) {
        if (rule.momentum == 0) return rate * g;
        slots[0] = momentum * slots[0] - rate * g;
        return rule.nesterov ? rate * g - momentum * slots[0] : hn::Neg(slots[0]);
      });
      break;
    case UpdateRule::Kind::adam:
      run([&](Vec g, Vec* slots) {
        slots[0] = hn::MulAdd(g - slots[0], mean_gain, slots[0]);
        slots[1] = hn::MulAdd(g * g - slots[1], square_gain, slots[1]);
        slots[2] = rule.amsgrad ? hn::Max(slots[2], slots[1]) : slots[1];
        return rate * slots[0] / (hn::Sqrt(slots[2]) + epsilon);
      });
      break;
    case UpdateRule::Kind::rmsprop:
      run([&](Vec g, Vec* slots) {
        slots[0] = hn::MulAdd(g * g - slots[0], square_gain, slots[0]);
        Vec variance = slots[0];
        if (rule.centered) {
          Vec& mean = rule.momentum > 0 ? slots[2] : slots[1];
          mean = hn::MulAdd(g - mean, square_gain, mean);
          variance = variance - mean * mean;
        }
        const Vec step = rate * g / hn::Sqrt(variance + epsilon);
        if (rule.momentum <= 0) return step;
        slots[1] = hn::MulAdd(momentum, slots[1], step);
        return slots[1];
      });
      break;
    case UpdateRule::Kind::adagrad:
      run([&](Vec g, Vec* slots) {
        slots[0] = hn::MulAdd(g, g, slots[0]);
        return rate * g / hn::Sqrt(slots[0] + epsilon);
      });
      break;
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(optimizer_step);

void CpuBackend::optimizer_step(const UpdateRule& rule, In rates, In enabled, std::span<const In> gradients,
                                std::span<const In> state, std::span<const Out> next) {
  if (rates.dtype != DType::float32) {
    Backend::optimizer_step(rule, rates, enabled, gradients, state, next);
    return;
  }
  if (enabled && !*enabled.as<bool>()) return;
  const size_t per_weight = state.size() / gradients.size();
  int64_t total = 0;
  for (const In& gradient : gradients) total += gradient.size();
  // The threads divide all weights laid end to end.
  parallel_for(total, 4, [&](Share share) {
    int64_t start = 0;
    for (size_t i = 0; i < gradients.size() && start < share.end; ++i) {
      const Share own{std::max<int64_t>(share.begin - start, 0), std::min(share.end - start, gradients[i].size())};
      HWY_DYNAMIC_DISPATCH(optimizer_step)
      (rule, rates.as<float>(), gradients[i].as<float>(), state.subspan(i * per_weight, per_weight),
       next.subspan(i * per_weight, per_weight), own);
      start += gradients[i].size();
    }
  });
}

}  // namespace tarn::cpu
#endif
