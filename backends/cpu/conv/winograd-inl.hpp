// Winograd's minimal filtering for 3 taps, along one axis. F(m, 3) makes m outputs with m + 2 multiplications:
//
//   outputs = output(kernel(taps) * input(pixels))
//
// F(2, 3) on pixels (1, 2, 3, 4) with taps (1, 2, 3):
//
//   input(pixels)  = (-2,  5, 1, 2)
//   kernel(taps)   = ( 1,  3, 1, 3)
//   their product  = (-2, 15, 1, 6)              4 multiplications in place of 6
//   output         = (-2 + 15 + 1, 15 - 1 + 6)   which is (14, 20)
//
// On both axes, a 2x2 tile takes 16 multiplications in place of 36, and a 4x4 tile 36 in place of 144.
// For the filter gradient, `upstream` is the transpose of `output`, and `gradient` that of `kernel`.

#if defined(TARN_CPU_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_CPU_WINOGRAD_INL
#undef TARN_CPU_WINOGRAD_INL
#else
#define TARN_CPU_WINOGRAD_INL
#endif

#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

template <size_t Count>
using Line = std::array<Vec, Count>;

/// x * factor + y.
HWY_INLINE Vec mul_add(Vec x, float factor, Vec y) { return hn::MulAdd(x, splat(factor), y); }
/// y - x * factor.
HWY_INLINE Vec sub_mul(Vec y, Vec x, float factor) { return hn::NegMulAdd(x, splat(factor), y); }

template <int Tile>
struct Winograd;

/// At the points 0, 1, -1 and infinity.
template <>
struct Winograd<2> {
  static HWY_INLINE Line<4> input(const Line<4>& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]}; }
  static HWY_INLINE Line<2> output(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]}; }
  static HWY_INLINE Line<4> upstream(const Line<2>& e) { return {e[0], e[0] + e[1], e[0] - e[1], e[1]}; }
  static HWY_INLINE Line<4> kernel(const Line<3>& g) {
    return {g[0], (g[0] + g[2] + g[1]) * splat(0.5F), (g[0] + g[2] - g[1]) * splat(0.5F), g[2]};
  }
  static HWY_INLINE Line<3> gradient(const Line<4>& u) {
    return {mul_add(u[1] + u[2], 0.5F, u[0]), (u[1] - u[2]) * splat(0.5F), mul_add(u[1] + u[2], 0.5F, u[3])};
  }
};

/// At the points 0, +-a, +-b and infinity. With a = sqrt(1/2) and b = sqrt(2) no factor exceeds 3, where the usual 1
/// and 2 reach 8 and lose more digits.
template <>
struct Winograd<4> {
  static constexpr float a = 0.70710678F;
  static constexpr float b = 1.41421356F;
  /// One over the product of a point's distances to the other finite ones.
  static constexpr float at_a = -1 / 1.5F;
  static constexpr float at_b = 1 / 6.0F;

  static HWY_INLINE Line<6> input(const Line<6>& d) {
    const Vec even_a = sub_mul(d[4], d[2], 2);
    const Vec odd_a = sub_mul(d[3], d[1], 2);
    const Vec even_b = sub_mul(d[4], d[2], 0.5F);
    const Vec odd_b = sub_mul(d[3], d[1], 0.5F);
    return {sub_mul(d[0] + d[4], d[2], 2.5F), mul_add(odd_a, a, even_a), sub_mul(even_a, odd_a, a),
            mul_add(odd_b, b, even_b),        sub_mul(even_b, odd_b, b), sub_mul(d[1] + d[5], d[3], 2.5F)};
  }

  static HWY_INLINE Line<4> output(const Line<6>& m) {
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = m[1] - m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, mul_add(odd_a, a, odd_b * splat(b)), mul_add(even_a, 0.5F, even_b + even_b),
            mul_add(odd_a, a / 2, mul_add(odd_b, 2 * b, m[5]))};
  }

  static HWY_INLINE Line<6> upstream(const Line<4>& e) {
    const Vec even_a = mul_add(e[2], 0.5F, e[0]);
    const Vec odd_a = mul_add(e[3], 0.5F, e[1]);
    const Vec even_b = mul_add(e[2], 2, e[0]);
    const Vec odd_b = mul_add(e[3], 2, e[1]);
    return {e[0],
            mul_add(odd_a, a, even_a),
            sub_mul(even_a, odd_a, a),
            mul_add(odd_b, b, even_b),
            sub_mul(even_b, odd_b, b),
            e[3]};
  }

  static HWY_INLINE Line<6> kernel(const Line<3>& g) {
    const Vec even_a = mul_add(g[2], 0.5F, g[0]) * splat(at_a);
    const Vec even_b = mul_add(g[2], 2, g[0]) * splat(at_b);
    return {g[0],
            mul_add(g[1], a * at_a, even_a),
            sub_mul(even_a, g[1], a * at_a),
            mul_add(g[1], b * at_b, even_b),
            sub_mul(even_b, g[1], b * at_b),
            g[2]};
  }

  static HWY_INLINE Line<3> gradient(const Line<6>& u) {
    const Vec even_a = (u[1] + u[2]) * splat(at_a);
    const Vec even_b = (u[3] + u[4]) * splat(at_b);
    return {u[0] + even_a + even_b, mul_add(u[1] - u[2], a * at_a, (u[3] - u[4]) * splat(b * at_b)),
            mul_add(even_a, 0.5F, mul_add(even_b, 2, u[5]))};
  }
};

/// Applies `Transform` down the columns of the square that read(row, column) gives, and then along its rows.
template <size_t From, size_t To, Line<To> (*Transform)(const Line<From>&), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  // Without the braces GCC writes a constructor, which on Arm lacks the attributes of Highway's target.
  Line<From> rows[To]{};
#pragma GCC unroll 6
  for (size_t j = 0; j < From; ++j) {
    Line<From> column{};
#pragma GCC unroll 6
    for (size_t i = 0; i < From; ++i) column[i] = read(i, j);
    const Line<To> result = Transform(column);
#pragma GCC unroll 6
    for (size_t i = 0; i < To; ++i) rows[i][j] = result[i];
  }
#pragma GCC unroll 6
  for (size_t i = 0; i < To; ++i) {
    const Line<To> result = Transform(rows[i]);
#pragma GCC unroll 6
    for (size_t j = 0; j < To; ++j) write(i, j, result[j]);
  }
}

/// c (+)= a x b, where element (i, k) of a is a[i * row_step + k * depth_step], and b and c have `width` columns.
struct StridedProduct {
  const float* a;
  int64_t row_step;
  int64_t depth_step;
  int64_t depth;
  const float* b;
  float* c;
};

/// A register tile of `Rows` rows from `first`.
template <int Rows, int Vectors, bool Adds>
HWY_INLINE void strided_tile(const StridedProduct& p, int64_t first) {
  constexpr int64_t width = Vectors * lanes;
  const float* a = p.a + first * p.row_step;
  const float* b = p.b;
  float* c = p.c + first * width;
  const int64_t row_step = p.row_step;
  const int64_t depth_step = p.depth_step;
  Vec sums[Rows * Vectors];
#pragma GCC unroll 24
  for (Vec& sum : sums) sum = zero();
#pragma GCC unroll 2
  for (const float* const end = b + p.depth * width; b != end; a += depth_step, b += width) {
    Vec weights[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(a[r * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r * Vectors + v] = hn::MulAdd(value, weights[v], sums[r * Vectors + v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) store(Adds ? sums[i] + load(c + i * lanes) : sums[i], c + i * lanes);
}

/// `count` products that lie `a_pitch`, `b_pitch` and `c_pitch` apart. `rows` is even.
template <bool Adds, int Vectors = widest_tile>
HWY_NOINLINE void strided_products(StridedProduct p, int64_t rows, int64_t width, int64_t count, int64_t a_pitch,
                                   int64_t b_pitch, int64_t c_pitch) {
  if constexpr (Vectors > 1) {
    if (width < Vectors * lanes) {
      strided_products<Adds, Vectors - 1>(p, rows, width, count, a_pitch, b_pitch, c_pitch);
      return;
    }
  }
  constexpr int tallest = Vectors == 1 ? 8 : 6;
  for (; count > 0; --count, p.a += a_pitch, p.b += b_pitch, p.c += c_pitch) {
    // A last tile of two rows would wait on its own sums, so 8 rows go as 4 + 4 and not as 6 + 2.
    int64_t row = 0;
    for (; rows - row >= tallest && rows - row != tallest + 2; row += tallest) {
      strided_tile<tallest, Vectors, Adds>(p, row);
    }
    for (; rows - row >= 4; row += 4) strided_tile<4, Vectors, Adds>(p, row);
    if (row < rows) strided_tile<2, Vectors, Adds>(p, row);
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
