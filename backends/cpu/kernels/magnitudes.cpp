#include <cmath>

#include "backends/cpu/kernels/fused_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/magnitudes.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Without their sign, floats are ordered as their bits are, and NaN comes after infinity.
float largest_magnitude(const float* x, int64_t count) {
  const IntVec without_sign = splat_int(std::numeric_limits<int32_t>::max());
  IntVec largest = splat_int(0);
  const auto take = [&](Vec values) { largest = hn::Max(largest, hn::And(hn::BitCast(Ints(), values), without_sign)); };
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) take(load(x + i));
  if (i < count) take(hn::IfThenElseZero(first_lanes(count - i), load(x + i)));
  return hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Ints(), largest)));
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(largest_magnitude);

/// The threads share out all inputs laid end to end, as the optimizer's do, so each reads what it will update.
void run_fused(const ir::LargestMagnitudes& /*kind*/, std::span<const In> in, std::span<const Out> out) {
  int64_t total = 0;
  for (const In& x : in) total += x.size();
  const int parts = part_count(total, 1);
  const int64_t count = std::ssize(in);
  const Scratch<float> found(parts * count, 0.0F);
  parallel_parts(parts, total, [&](Share share) {
    int64_t start = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t begin = std::max<int64_t>(share.begin - start, 0);
      const int64_t end = std::min(share.end - start, in[i].size());
      if (begin < end)
        found[share.part * count + i] = HWY_DYNAMIC_DISPATCH(largest_magnitude)(in[i].as<float>() + begin, end - begin);
      start += in[i].size();
    }
  });
  auto* largest = out[0].as<float>();
  std::copy_n(found.data(), count, largest);
  for (int64_t i = count; i < parts * count; ++i) {
    if (std::isnan(found[i]) || found[i] > largest[i % count]) largest[i % count] = found[i];
  }
}

}  // namespace tarn::cpu
#endif
