// Functions of one argument, and softmax.

#include "backends/core/scalar_math.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/unary.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// exp of this and of its negative are still normal floats.
constexpr float exp_limit = 87;

HWY_INLINE Vec exp(Vec x) { return hn::Exp(Floats(), x); }

/// Computes the lanes outside the range one at a time.
HWY_NOINLINE void patch_lanes(Unary code, const float* x, float low, float high, float* y) {
  for (int64_t lane = 0; lane < lanes; ++lane) {
    if (!(x[lane] >= low && x[lane] <= high)) y[lane] = static_cast<float>(evaluate(code, double{x[lane]}));
  }
}

/// An approximation that holds from `low` to `high`; other lanes, NaN among them, get the scalar result.
template <class Approximation>
HWY_INLINE Vec within(Unary code, float low, float high, Vec x, const Approximation& approximation) {
  const Mask inside = hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high)));
  const Vec y = approximation(hn::IfThenElse(inside, x, splat(1)));
  if (HWY_LIKELY(hn::AllTrue(Floats(), inside))) return y;
  float arguments[lanes];
  float results[lanes];
  store(x, arguments);
  store(y, results);
  patch_lanes(code, arguments, low, high, results);
  return load(results);
}

/// The Maclaurin series near zero, where relative error matters, and Abramowitz and Stegun's 7.1.26 elsewhere.
HWY_INLINE Vec erf(Vec x) {
  constexpr float two_over_root_pi = 1.128379167F;
  constexpr float series_limit = 0.4F;  // Of x^2.
  constexpr float saturation = 30;      // From this x^2 on, erf rounds to 1.
  const Vec square = x * x;
  Vec series = splat(1.0F / 9360);
  for (const float term : {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F}) {
    series = hn::MulAdd(series, square, splat(term));
  }
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  Vec tail = splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    tail = hn::MulAdd(tail, t, splat(term));
  }
  const Vec far = hn::NegMulAdd(tail * t, exp(hn::Neg(hn::Min(square, splat(saturation)))), splat(1));
  return hn::IfThenElse(hn::Lt(square, splat(series_limit)), series * x * splat(two_over_root_pi),
                        hn::CopySign(far, x));
}

void unary_span(Unary code, const float* x, float* y, int64_t count) {
  const auto exactly = [&](const auto& function) {
    fill_vectors(y, 0, count, [&](int64_t i) { return function(load(x + i)); });
  };
  const auto between = [&](float low, float high, const auto& function) {
    fill_vectors(y, 0, count, [&](int64_t i) {
      return within(code, low, high, hn::IfThenElse(first_lanes(count - i), load(x + i), splat(1)), function);
    });
  };
  const Floats tag;
  constexpr float smallest = std::numeric_limits<float>::min();
  constexpr float large = 1e37F;
  switch (code) {
    case Unary::negative: exactly([](Vec v) { return hn::Neg(v); }); break;
    case Unary::abs: exactly([](Vec v) { return hn::Abs(v); }); break;
    case Unary::sign:
      exactly([](Vec v) { return hn::IfThenElse(hn::Gt(hn::Abs(v), zero()), hn::CopySign(splat(1), v), v); });
      break;
    case Unary::floor: exactly([](Vec v) { return hn::Floor(v); }); break;
    case Unary::round: between(-1e6F, 1e6F, [](Vec v) { return hn::Round(v); }); break;
    case Unary::relu: exactly([](Vec v) { return relu(v); }); break;
    case Unary::sqrt: exactly([](Vec v) { return hn::Sqrt(v); }); break;
    case Unary::rsqrt: exactly([](Vec v) { return splat(1) / hn::Sqrt(v); }); break;
    case Unary::exp: between(-exp_limit, exp_limit, [](Vec v) { return exp(v); }); break;
    case Unary::expm1: between(-exp_limit, exp_limit, [&](Vec v) { return hn::Expm1(tag, v); }); break;
    case Unary::log: between(smallest, large, [&](Vec v) { return hn::Log(tag, v); }); break;
    case Unary::log1p: between(-0.5F, large, [&](Vec v) { return hn::Log1p(tag, v); }); break;
    case Unary::tanh: between(-large, large, [&](Vec v) { return hn::Tanh(tag, v); }); break;
    case Unary::sigmoid:
      between(-exp_limit, exp_limit, [](Vec v) { return splat(1) / (splat(1) + exp(hn::Neg(v))); });
      break;
    case Unary::softplus:
      between(-exp_limit, exp_limit, [&](Vec v) { return relu(v) + hn::Log1p(tag, exp(hn::Neg(hn::Abs(v)))); });
      break;
    case Unary::erf: between(-1e4F, 1e4F, [](Vec v) { return erf(v); }); break;
    case Unary::sin:
    case Unary::cos:
      for (int64_t i = 0; i < count; ++i) y[i] = code == Unary::sin ? std::sin(x[i]) : std::cos(x[i]);
  }
}

/// Subtracts the largest logit first, so that no exponential overflows.
void softmax_row(bool take_log, const float* x, float* y, int64_t size) {
  const Vec lowest = splat(-std::numeric_limits<float>::infinity());
  const auto logits = [&](int64_t i) { return hn::IfThenElse(first_lanes(size - i), load(x + i), lowest); };
  Vec largest = lowest;
  for (int64_t i = 0; i < size; i += lanes) largest = hn::Max(largest, logits(i));
  largest = hn::MaxOfLanes(Floats(), largest);
  Vec totals = zero();
  for (int64_t i = 0; i < size; i += lanes) {
    const Vec shifted = logits(i) - largest;
    const Vec power = hn::IfThenZeroElse(hn::Lt(shifted, splat(-exp_limit)), exp(hn::Max(shifted, splat(-exp_limit))));
    totals = totals + hn::IfThenElse(is_nan(shifted), shifted, power);
    store(take_log ? shifted : power, y + i, size - i);
  }
  const float total = lane_sum(totals);
  const Vec scale = splat(take_log ? std::log(total) : total);
  fill_vectors(y, 0, size, [&](int64_t i) { return take_log ? load(y + i) - scale : load(y + i) / scale; });
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(unary_span);
HWY_EXPORT(softmax_row);

void CpuBackend::unary(Unary code, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::unary(code, x, y);
    return;
  }
  parallel_for(x.size(), code > Unary::relu ? 4 : 1, [&](Share share) {
    HWY_DYNAMIC_DISPATCH(unary_span)
    (code, x.as<float>() + share.begin, y.as<float>() + share.begin, share.end - share.begin);
  });
}

void CpuBackend::softmax(bool take_log, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::softmax(take_log, x, y);
    return;
  }
  const int64_t size = x.shape()[-1];
  parallel_for(x.size() / size, 4 * size + 64, [&](Share share) {
    for (int64_t row = share.begin; row < share.end; ++row) {
      HWY_DYNAMIC_DISPATCH(softmax_row)(take_log, x.as<float>() + row * size, y.as<float>() + row * size, size);
    }
  });
}

}  // namespace tarn::cpu
#endif
