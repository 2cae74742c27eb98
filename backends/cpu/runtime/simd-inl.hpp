// Shorthand for Highway's vectors. Like every -inl header, it is compiled once per instruction set.

#if defined(TARN_CPU_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_CPU_SIMD_INL
#undef TARN_CPU_SIMD_INL
#else
#define TARN_CPU_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cstring>

#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"
#include "backends/support/parallel.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::ScalableTag<int32_t>;
using Vec = hn::Vec<Floats>;
using IntVec = hn::Vec<Ints>;
using Mask = hn::Mask<Floats>;

inline constexpr int64_t lanes = hn::MaxLanes(Floats());
static_assert(lanes * sizeof(float) <= readable_slack);

/// The vectors across a register tile, whose sums, one row of weights and one broadcast value must fit the registers.
inline constexpr int widest_tile = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

HWY_INLINE Vec zero() { return hn::Zero(Floats()); }
HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE IntVec splat_int(int64_t value) { return hn::Set(Ints(), static_cast<int32_t>(value)); }
HWY_INLINE Mask first_lanes(int64_t count) { return hn::FirstN(Floats(), std::min(count, lanes)); }
HWY_INLINE Mask is_nan(Vec v) { return hn::Not(hn::Eq(v, v)); }
HWY_INLINE float lane_sum(Vec v) { return hn::GetLane(hn::SumOfLanes(Floats(), v)); }

/// These three propagate NaN.
HWY_INLINE Vec relu(Vec v) { return hn::IfThenZeroElse(hn::Lt(v, zero()), v); }
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), is_nan(a)), a, b); }
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), is_nan(a)), a, b); }

/// ReLU or nothing, without a branch: zero_below(relu_floor(with_relu), v).
HWY_INLINE Vec relu_floor(bool with_relu) { return splat(with_relu ? 0 : -std::numeric_limits<float>::infinity()); }
HWY_INLINE Vec zero_below(Vec floor, Vec v) { return hn::IfThenZeroElse(hn::Lt(v, floor), v); }

/// Propagates a NaN in v. So do the minimum instructions of x86, for their second operand.
HWY_INLINE Vec at_most(Vec cap, Vec v) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return hn::Min(cap, v);
#else
  return hn::IfThenElse(hn::Gt(v, cap), cap, v);
#endif
}

/// A whole vector, which may reach into a block's readable slack.
template <class T>
HWY_INLINE auto load(const T* from) {
  return hn::LoadU(hn::ScalableTag<T>(), from);
}

template <class V, class T>
HWY_INLINE void store(V v, T* to) {
  hn::StoreU(v, hn::ScalableTag<T>(), to);
}

/// Writes the first `count` lanes, or all if there are fewer, and touches nothing beyond them.
template <class V, class T>
HWY_INLINE void store(V v, T* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) {
    store(v, to);
    return;
  }
#if HWY_TARGET > HWY_AVX3
  // AVX2 has masked stores too, but on AMD's cores they are slower than plain ones: 7 lanes go as 4, 2 and 1.
  T buffer[lanes];
  store(v, buffer);
  const T* from = buffer;
#pragma GCC unroll 4
  for (int64_t piece = lanes / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece;
  }
#else
  hn::BlendedStore(v, hn::FirstN(hn::ScalableTag<T>(), count), hn::ScalableTag<T>(), to);
#endif
}

/// y[i...] = compute(i) for each vector from `begin` to `end`.
template <class Compute>
HWY_INLINE void fill_vectors(float* y, int64_t begin, int64_t end, const Compute& compute) {
  int64_t i = begin;
  for (; i + lanes <= end; i += lanes) store(compute(i), y + i);
  if (i < end) store(compute(i), y + i, end - i);
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
