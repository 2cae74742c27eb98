// Functions of one argument.

#include "backends/core/scalar_math.hpp"
#include "backends/cpu/kernels/integers.hpp"
#include "backends/cpu/kernels/spans.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/unary.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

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
  const Vec y = approximation(x);
  if (HWY_LIKELY(hn::AllTrue(Floats(), inside))) return y;
  float arguments[lanes];
  float results[lanes];
  store(x, arguments);
  store(y, results);
  patch_lanes(code, arguments, low, high, results);
  return load(results);
}

void unary_span(Unary code, const float* x, float* y, int64_t count) {
  const auto exactly = [&](const auto& function) {
    fill_vectors(y, 0, count, [&](int64_t i) { return function(load(x + i)); });
  };
  const auto between = [&](float low, float high, const auto& function) {
    const int64_t whole = count / lanes * lanes;
    for (int64_t i = 0; i < whole; i += lanes) store(within(code, low, high, load(x + i), function), y + i);
    if (whole == count) return;
    // What lies beyond the end must not send the vector down the slow way.
    const Vec last = hn::IfThenElse(first_lanes(count - whole), load(x + whole), splat(1));
    store(within(code, low, high, last, function), y + whole, count - whole);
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
    case Unary::exp: between(-exp_limit, exp_limit, [](Vec v) { return exp_within_limit(v); }); break;
    case Unary::expm1: between(-exp_limit, exp_limit, [&](Vec v) { return hn::Expm1(tag, v); }); break;
    case Unary::log: between(smallest, large, [&](Vec v) { return hn::Log(tag, v); }); break;
    case Unary::log1p: between(-0.5F, large, [&](Vec v) { return hn::Log1p(tag, v); }); break;
    case Unary::tanh: exactly([](Vec v) { return tanh(v); }); break;
    case Unary::sigmoid:
      between(-exp_limit, exp_limit, [](Vec v) { return splat(1) / (splat(1) + exp_within_limit(hn::Neg(v))); });
      break;
    case Unary::softplus:
      between(-exp_limit, exp_limit,
              [&](Vec v) { return relu(v) + hn::Log1p(tag, exp_within_limit(hn::Neg(hn::Abs(v)))); });
      break;
    case Unary::erf: exactly([](Vec v) { return erf(v); }); break;
    case Unary::sin:
    case Unary::cos:
      for (int64_t i = 0; i < count; ++i) y[i] = code == Unary::sin ? std::sin(x[i]) : std::cos(x[i]);
  }
}

decltype(SpanKernels::unary) unary_span_kernel() { return unary_span; }

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(unary_span_kernel);

decltype(SpanKernels::unary) unary_span_kernel() { return HWY_DYNAMIC_DISPATCH(unary_span_kernel)(); }

void CpuBackend::unary(Unary code, In x, Out y) {
  if (!is_floating(x.dtype)) {
    integer_unary(code, x, y);
    return;
  }
  if (x.dtype != DType::float32) {
    Backend::unary(code, x, y);
    return;
  }
  parallel_for(x.size(), code > Unary::relu ? 4 : 1, [&](Share share) {
    unary_span_kernel()(code, x.as<float>() + share.begin, y.as<float>() + share.begin, share.end - share.begin);
  });
}

}  // namespace tarn::cpu
#endif
