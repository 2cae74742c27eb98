#include "backends/cpu/kernels/random.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/random.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// The compiler vectorises the inner loop, in which only the counter's low word changes.
void draw_uniform(const RandomStream& stream, int64_t first, int64_t total, float* HWY_RESTRICT y) {
  const WordPair key = stream.key;
  for (int64_t done = 0; done < total;) {
    const WordPair counter = split_words(stream.first + first + done);
    const auto count = static_cast<int32_t>(
        std::min({total - done, (int64_t{1} << 32) - counter.low, int64_t{std::numeric_limits<int32_t>::max()}}));
    for (int32_t i = 0; i < count; ++i) y[done + i] = unit_interval(threefry(key, {counter.low + i, counter.high}).low);
    done += count;
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(draw_uniform);

void draw_uniform(const RandomStream& stream, int64_t first, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(draw_uniform)(stream, first, count, y);
}

void CpuBackend::random(Distribution distribution, int64_t sample_size, In key, Out y) {
  if (y.dtype != DType::float32) {
    Backend::random(distribution, sample_size, key, y);
    return;
  }
  const RandomStream stream(key.as<int64_t>(), sample_size);
  parallel_for(y.size(), 8, [&](Share share) {
    if (distribution == Distribution::uniform) {
      draw_uniform(stream, share.begin, share.end - share.begin, y.as<float>() + share.begin);
      return;
    }
    for (int64_t i = share.begin; i < share.end; ++i) {
      y.as<float>()[i] = static_cast<float>(standard_normal(stream.bits(i)));
    }
  });
}

}  // namespace tarn::cpu
#endif
