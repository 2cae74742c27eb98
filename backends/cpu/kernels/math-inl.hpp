// The functions that activations are made of. The coefficients are minimax fits of the relative error.

#if defined(TARN_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_CPU_MATH_INL
#undef TARN_CPU_MATH_INL
#else
#define TARN_CPU_MATH_INL
#endif

#include <numbers>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// exp of this and of its negative are still normal floats.
inline constexpr float exp_limit = 87;

/// By Horner's rule, with the highest power first.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// For |x| <= exp_limit, to within 1e-7. It is 2^n * exp(r) with x = n * log(2) + r.
HWY_INLINE Vec exp_within_limit(Vec x) {
  constexpr int mantissa_bits = 23;
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  constexpr float rounder = 1.5F * (1 << mantissa_bits);
  // log(2) in two parts. The first is short, so its product with n is exact.
  constexpr float log2_high = 0.693359375F;
  constexpr auto log2_low = static_cast<float>(std::numbers::ln2 - log2_high);
  const Vec shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(rounder));
  const Vec n = shifted - splat(rounder);
  const Vec r = hn::NegMulAdd(n, splat(log2_low), hn::NegMulAdd(n, splat(log2_high), x));
  const Vec power =
      polynomial(r, 0.00138146018F, 0.00836871522F, 0.0416683879F, 0.166665206F, 0.499999934F, 1.0F, 1.0F);
  const IntVec exponent = hn::ShiftLeft<mantissa_bits>(hn::BitCast(Ints(), shifted));
  return hn::BitCast(Floats(), hn::BitCast(Ints(), power) + exponent);
}

/// For x <= 0 or NaN, as in a softmax. It is 0 below -exp_limit.
HWY_INLINE Vec exp_of_nonpositive(Vec x) {
  const Vec power = hn::IfThenZeroElse(hn::Lt(x, splat(-exp_limit)), exp_within_limit(x));
  return hn::IfThenElse(is_nan(x), x, power);
}

/// `approximation` where |x| is below `limit`, and from there on exactly 1 or -1. NaN stays.
HWY_INLINE Vec saturated(Vec x, float limit, Vec approximation) {
  const Vec magnitude = hn::IfThenElse(hn::Ge(hn::Abs(x), splat(limit)), splat(1), hn::Abs(approximation));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Gt(magnitude, splat(1)), splat(1), magnitude), x);
}

/// To within 4e-7.
HWY_INLINE Vec erf(Vec x) {
  const Vec square = x * x;
  const Vec numerator =
      polynomial(square, 2.05008695e-06F, 0.000284882679F, 0.00376561592F, 0.0527487186F, 0.190406448F, 1.12837915F);
  const Vec denominator =
      polynomial(square, 3.80917095e-05F, 0.00116253524F, 0.0149692141F, 0.114109102F, 0.502076062F, 1.0F);
  return saturated(x, 3.92F, x * numerator / denominator);
}

/// To within 3e-7.
HWY_INLINE Vec tanh(Vec x) {
  const Vec square = x * x;
  const Vec numerator = polynomial(square, 1.33189707e-08F, 2.05834061e-05F, 0.00349402996F, 0.133797141F, 1.0F);
  const Vec denominator = polynomial(square, 7.7619773e-07F, 0.000328308533F, 0.0258710557F, 0.467130293F, 1.0F);
  return saturated(x, 9.02F, x * numerator / denominator);
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
