#include "backends/cpu/conv/pixels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/pixels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

void copy_pixels(const PixelCopy& copy, float* to) {
  const auto [line, sources, channels, phases, pitch] = copy;
  for (const int64_t* source = sources.data(); source != sources.data() + sources.size(); to += pitch) {
    for (int64_t phase = 0; phase < phases; ++phase, ++source) {
      if (line == nullptr || *source < 0) {
        fill_vectors(to + phase * channels, 0, channels, [](int64_t /*c*/) { return zero(); });
      } else {
        fill_vectors(to + phase * channels, 0, channels,
                     [from = line + *source * channels](int64_t c) { return load(from + c); });
      }
    }
  }
}

void sum_pixels(const PixelSum& sum, float* to) {
  const PixelSum own = sum;  // A copy that stores cannot alias.
  const Vec floor = relu_floor(own.relu);
  for (const std::vector<int64_t>& listed : own.offsets) {
    const std::span<const int64_t> offsets = listed;
    for (int64_t c = 0; c < own.channels; c += lanes) {
      Vec total = load(own.bias + c);
      for (const float* line : own.lines) {
        for (const int64_t offset : offsets) total = total + load(line + offset + c);
      }
      store(zero_below(floor, total), to + c, own.channels - c);
    }
    to += own.channels;
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(copy_pixels);
HWY_EXPORT(sum_pixels);

void copy_pixels(const PixelCopy& copy, float* to) { HWY_DYNAMIC_DISPATCH(copy_pixels)(copy, to); }
void sum_pixels(const PixelSum& sum, float* to) { HWY_DYNAMIC_DISPATCH(sum_pixels)(sum, to); }

}  // namespace tarn::cpu
#endif
