// Functions of several arguments, on runs of floats.

#include <tarn/ir/kinds.hpp>

#include "backends/core/scalar_math.hpp"
#include "backends/cpu/kernels/spans.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

/// Calls work(vector) with vector(i) reading the span, so that a dense run and a scalar each get their own loop.
template <class Work>
HWY_INLINE void with_vectors(Span span, const Work& work) {
  if (span.is_scalar) {
    work([value = *span.values](int64_t /*i*/) { return splat(value); });
  } else {
    work([values = span.values](int64_t i) { return load(values + i); });
  }
}

HWY_INLINE Vec truth(Mask holds) { return hn::IfThenElseZero(holds, splat(1)); }

/// As `fill_vectors`. One arithmetic instruction is less work than the counting of a loop, so this takes several at
/// once.
template <class Compute>
HWY_INLINE void fill_long_run(float* y, int64_t count, const Compute& compute) {
  constexpr int64_t together = lanes > 4 ? 4 : 1;
  int64_t first = 0;
  for (; first + together * lanes <= count; first += together * lanes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < together * lanes; i += lanes) store(compute(first + i), y + first + i);
  }
  fill_vectors(y, first, count, compute);
}

void binary_span(Binary code, Span a, Span b, float* y, int64_t count) {
  const auto run = [&](const auto& function) {
    with_vectors(a, [&](const auto& left) {
      with_vectors(b, [&](const auto& right) {
        fill_long_run(y, count, [&](int64_t i) { return function(left(i), right(i)); });
      });
    });
  };
  switch (code) {
    case Binary::add: run([](Vec p, Vec q) { return p + q; }); return;
    case Binary::subtract: run([](Vec p, Vec q) { return p - q; }); return;
    case Binary::multiply: run([](Vec p, Vec q) { return p * q; }); return;
    case Binary::divide: run([](Vec p, Vec q) { return p / q; }); return;
    case Binary::maximum: run([](Vec p, Vec q) { return maximum(p, q); }); return;
    case Binary::minimum: run([](Vec p, Vec q) { return minimum(p, q); }); return;
    case Binary::keep_where_positive:
      run([](Vec p, Vec q) { return hn::IfThenElseZero(hn::Gt(q, zero()), p); });
      return;
    case Binary::equal: run([](Vec p, Vec q) { return truth(hn::Eq(p, q)); }); return;
    case Binary::not_equal: run([](Vec p, Vec q) { return truth(hn::Not(hn::Eq(p, q))); }); return;
    case Binary::less: run([](Vec p, Vec q) { return truth(hn::Lt(p, q)); }); return;
    case Binary::less_equal: run([](Vec p, Vec q) { return truth(hn::Le(p, q)); }); return;
    case Binary::power:
      // Users write squares and cubes this way, as in GELU's approximation, and their gradients then have such powers
      // too.
      if (b.is_scalar && *b.values == 1) {
        run([](Vec p, Vec /*q*/) { return p; });
        return;
      }
      if (b.is_scalar && *b.values == 2) {
        run([](Vec p, Vec /*q*/) { return p * p; });
        return;
      }
      if (b.is_scalar && *b.values == 3) {
        run([](Vec p, Vec /*q*/) { return p * p * p; });
        return;
      }
      break;
    case Binary::floor_divide:
    case Binary::mod: break;
  }
  for (int64_t i = 0; i < count; ++i)
    y[i] = static_cast<float>(
        evaluate(code, double{a.values[a.is_scalar ? 0 : i]}, double{b.values[b.is_scalar ? 0 : i]}));
}

void select_span(Span condition, Span a, Span b, float* y, int64_t count) {
  with_vectors(condition, [&](const auto& holds) {
    with_vectors(a, [&](const auto& left) {
      with_vectors(b, [&](const auto& right) {
        fill_vectors(y, 0, count,
                     [&](int64_t i) { return hn::IfThenElse(hn::Eq(holds(i), zero()), right(i), left(i)); });
      });
    });
  });
}

void normalize_span(const std::array<const float*, 5>& operands, float* y, int64_t count) {
  fill_vectors(y, 0, count, [in = operands](int64_t i) {
    using enum ir::BatchNorm::Operand;
    const Vec scale = load(in[inverse_deviation] + i) * load(in[gamma] + i);
    return hn::MulAdd(load(in[x] + i) - load(in[mean] + i), scale, load(in[beta] + i));
  });
}

void broadcast_span(const float* x, bool repeats_elements, int64_t rows, int64_t width, float* y) {
  if (repeats_elements) {
    for (int64_t row = 0; row < rows; ++row)
      fill_vectors(y + row * width, 0, width, [value = x[row]](int64_t /*i*/) { return splat(value); });
  } else {
    for (int64_t row = 0; row < rows; ++row)
      fill_vectors(y + row * width, 0, width, [x](int64_t i) { return load(x + i); });
  }
}

// Bytes are a quarter as wide as floats. The compiler vectorises these two loops for each instruction set.
void from_bytes(const uint8_t* HWY_RESTRICT x, float* HWY_RESTRICT y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = x[i];
}

void to_bools(const float* HWY_RESTRICT x, uint8_t* HWY_RESTRICT y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] != 0 ? 1 : 0;
}

SpanKernels span_kernels() {
  return {unary_span_kernel(), binary_span, select_span, normalize_span, broadcast_span, from_bytes, to_bools};
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(span_kernels);

SpanKernels span_kernels() { return HWY_DYNAMIC_DISPATCH(span_kernels)(); }

}  // namespace tarn::cpu
#endif
