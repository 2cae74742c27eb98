// Winograd's minimal filtering along one axis. `Tile` outputs of a kernel of `Taps` take Tile + Taps - 1 products:
//
//   outputs = output(kernel(taps) * input(elements))
//
// `kernel` evaluates the polynomial whose coefficients are the taps at that many points, and the other two interpolate.
// `upstream` is the transpose of `output`, and `gradient` that of `kernel`. For two outputs of three taps, the points
// are 0, 1, -1 and infinity:
//
//   kernel  -g0         (g0 + g1 + g2) / 2   (g0 - g1 + g2) / 2   g2
//   input   d2 - d0     d2 + d1              d2 - d1              d3 - d1
//   output  m0 + m1 + m2,  m1 - m2 + m3
//
// Points come in pairs p and -p, whose two values share their even and odd parts. An even count has the point 0 too.

#if defined(TARN_CPU_WINOGRAD_TRANSFORMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_CPU_WINOGRAD_TRANSFORMS_INL
#undef TARN_CPU_WINOGRAD_TRANSFORMS_INL
#else
#define TARN_CPU_WINOGRAD_TRANSFORMS_INL
#endif

#include "backends/cpu/conv/winograd_points.hpp"
#include "backends/cpu/runtime/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

template <size_t Count>
using Line = std::array<Vec, Count>;

/// A sum of vectors times constants. Once loops are unrolled its tests vanish, and 0, 1 and -1 cost no multiplication.
class LinearSum {
 public:
  HWY_INLINE LinearSum() : sum_(zero()) {}

  HWY_INLINE void add(double factor, Vec term) {
    if (factor == 0) return;
    if (is_empty_) {
      sum_ = factor == 1 ? term : term * splat(static_cast<float>(factor));
    } else if (factor == 1 || factor == -1) {
      sum_ = factor == 1 ? sum_ + term : sum_ - term;
    } else {
      sum_ = hn::MulAdd(term, splat(static_cast<float>(factor)), sum_);
    }
    is_empty_ = false;
  }

  HWY_INLINE Vec value() const { return sum_; }

 private:
  Vec sum_;
  bool is_empty_ = true;
};

/// base + factor * term.
HWY_INLINE Vec plus_multiple(Vec base, double factor, Vec term) {
  LinearSum sum;
  sum.add(1, base);
  sum.add(factor, term);
  return sum.value();
}

/// A line holds the point 0 if there is one, then each p and -p, and last infinity.
template <size_t Tile, size_t Taps>
class Winograd {
 public:
  static constexpr size_t tile = Tile;
  static constexpr size_t taps = Taps;
  static constexpr size_t side = Tile + Taps - 1;

  static HWY_INLINE Line<side> kernel(const Line<Taps>& g) { return evaluate<Taps, true>(g); }
  static HWY_INLINE Line<Taps> gradient(const Line<side>& u) { return evaluate_transposed<Taps, true>(u); }
  static HWY_INLINE Line<side> upstream(const Line<Tile>& e) { return evaluate<Tile, false>(e); }
  static HWY_INLINE Line<Tile> output(const Line<side>& m) { return evaluate_transposed<Tile, false>(m); }

  /// At each point, the elements times the coefficients of the polynomial that is zero at all other finite points.
  static HWY_INLINE Line<side> input(const Line<side>& d) {
    Line<side> result{};
    if constexpr (has_zero) result[0] = combine(points.vanishing, d, -1);
#pragma GCC unroll 4
    for (size_t pair = 0; pair < pairs; ++pair) {
      // The polynomial is R(x) * (x + p) at p and R(x) * (x - p) at -p, where R is zero at the points outside the pair.
      const Vec shifted = combine(points.vanishing_elsewhere[pair], d, 1);
      const Vec plain = combine(points.vanishing_elsewhere[pair], d, 0);
      result[place_of(pair)] = plus_multiple(shifted, points.value[pair], plain);
      result[place_of(pair) + 1] = plus_multiple(shifted, -points.value[pair], plain);
    }
    result[side - 1] = combine(points.vanishing, d, 0);
    return result;
  }

 private:
  static constexpr WinogradPoints<side> points{};
  static constexpr bool has_zero = WinogradPoints<side>::has_zero;
  static constexpr size_t pairs = WinogradPoints<side>::pairs;

  static constexpr size_t place_of(size_t pair) { return (has_zero ? 1 : 0) + 2 * pair; }

  /// The sum of coefficients[j] * d[j + shift]. It starts from the leading coefficient, which is 1.
  static HWY_INLINE Vec combine(const std::array<double, side>& coefficients, const Line<side>& d, int shift) {
    LinearSum sum;
#pragma GCC unroll 10
    for (int j = side - 1; j >= 0; --j) {
      if (j + shift >= 0 && j + shift < int{side}) sum.add(coefficients[j], d[j + shift]);
    }
    return sum.value();
  }

  template <size_t Count, bool IsScaled>
  static HWY_INLINE Line<side> evaluate(const Line<Count>& coefficients) {
    Line<side> result{};
    if constexpr (has_zero) {
      LinearSum at_zero;
      at_zero.add(IsScaled ? points.scale_at_zero : 1, coefficients[0]);
      result[0] = at_zero.value();
    }
#pragma GCC unroll 4
    for (size_t pair = 0; pair < pairs; ++pair) {
      const double scale = IsScaled ? points.scale[pair] : 1;
      LinearSum even;
      LinearSum odd;  // Divided by p.
#pragma GCC unroll 8
      for (size_t j = 0; j < Count; ++j) {
        if (j % 2 == 0) even.add(scale * points.powers[pair][j], coefficients[j]);
        if (j % 2 == 1) odd.add(points.powers[pair][j - 1], coefficients[j]);
      }
      const double odd_factor = scale * points.value[pair];
      result[place_of(pair)] = plus_multiple(even.value(), odd_factor, odd.value());
      result[place_of(pair) + 1] = flips<IsScaled> ? plus_multiple(hn::Neg(even.value()), odd_factor, odd.value())
                                                   : plus_multiple(even.value(), -odd_factor, odd.value());
    }
    result[side - 1] = coefficients[Count - 1];
    return result;
  }

  template <size_t Count, bool IsScaled>
  static HWY_INLINE Line<Count> evaluate_transposed(const Line<side>& values) {
    Line<Count> result{};
#pragma GCC unroll 8
    for (size_t j = 0; j < Count; ++j) {
      LinearSum sum;
      if (j == Count - 1) sum.add(1, values[side - 1]);
      if (has_zero && j == 0) sum.add(IsScaled ? points.scale_at_zero : 1, values[0]);
#pragma GCC unroll 4
      for (size_t pair = 0; pair < pairs; ++pair) {
        const Vec plus = values[place_of(pair)];
        const Vec minus = values[place_of(pair) + 1];
        const bool adds = (j % 2 == 0) != flips<IsScaled>;
        sum.add((IsScaled ? points.scale[pair] : 1) * points.powers[pair][j], adds ? plus + minus : plus - minus);
      }
      result[j] = sum.value();
    }
    return result;
  }

  /// Without the point 0, the scale at -p is the negative of that at p.
  template <bool IsScaled>
  static constexpr bool flips = IsScaled && !has_zero;
};

/// Applies `Down` to the columns of the rectangle that read(row, column) gives, and then `Across` to its rows.
template <size_t Rows, size_t Columns, size_t ToRows, size_t ToColumns, Line<ToRows> (*Down)(const Line<Rows>&),
          Line<ToColumns> (*Across)(const Line<Columns>&), class Read, class Write>
HWY_INLINE void transform_rectangle(const Read& read, const Write& write) {
  // Without the braces GCC writes a constructor, which on Arm lacks the attributes of Highway's target.
  Line<Columns> rows[ToRows]{};
#pragma GCC unroll 10
  for (size_t j = 0; j < Columns; ++j) {
    Line<Rows> column{};
#pragma GCC unroll 10
    for (size_t i = 0; i < Rows; ++i) column[i] = read(i, j);
    const Line<ToRows> result = Down(column);
#pragma GCC unroll 10
    for (size_t i = 0; i < ToRows; ++i) rows[i][j] = result[i];
  }
#pragma GCC unroll 10
  for (size_t i = 0; i < ToRows; ++i) {
    const Line<ToColumns> result = Across(rows[i]);
#pragma GCC unroll 10
    for (size_t j = 0; j < ToColumns; ++j) write(i, j, result[j]);
  }
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
