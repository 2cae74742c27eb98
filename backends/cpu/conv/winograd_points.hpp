#pragma once

#include <array>
#include <cstddef>
#include <numbers>

namespace tarn::cpu {

/// The `Side` points of a Winograd transform, and the constants that follow from them. Polynomials list their lowest
/// power first.
template <size_t Side>
struct WinogradPoints {
  static constexpr bool has_zero = Side % 2 == 0;
  static constexpr size_t pairs = (Side - 1) / 2;
  using Polynomial = std::array<double, Side>;

  static_assert(pairs <= 3, "More points would lose more digits than tarn allows itself.");
  /// The positive point of each pair. Reciprocals that lie near 1 lose the fewest digits: with two pairs no factor
  /// exceeds 3, where the usual 1 and 2 reach 8.
  static constexpr std::array<double, 3> value =
      pairs == 2 ? std::array<double, 3>{1 / std::numbers::sqrt2, std::numbers::sqrt2}
                 : std::array{1.0, 0.55, 1 / 0.55};

  std::array<Polynomial, 3> powers{};
  Polynomial vanishing = product_without(pairs);    ///< Zero at every finite point.
  std::array<Polynomial, 3> vanishing_elsewhere{};  ///< Zero at the finite points outside a pair.
  /// One over the product of a point's distances to the other finite ones.
  std::array<double, 3> scale{};
  double scale_at_zero = 1;

  constexpr WinogradPoints() {
    for (size_t pair = 0; pair < pairs; ++pair) {
      vanishing_elsewhere[pair] = product_without(pair);
      double at_point = 0;
      for (size_t j = 0; j < Side; ++j) {
        powers[pair][j] = j == 0 ? 1 : powers[pair][j - 1] * value[pair];
        at_point += vanishing_elsewhere[pair][j] * powers[pair][j];
      }
      scale[pair] = 1 / (at_point * 2 * value[pair]);
      scale_at_zero = whole_if_near(scale_at_zero / -(value[pair] * value[pair]));
    }
  }

 private:
  /// Products of reciprocals must be exactly 1, which costs no multiplication.
  static constexpr double whole_if_near(double x) {
    constexpr double rounding = 1e-12;
    const double unit = x < 0 ? -1 : 1;
    return x - unit < rounding && unit - x < rounding ? unit : x;
  }

  /// The product of x, if 0 is a point, and of x^2 - p^2 for each pair but `skipped`.
  static constexpr Polynomial product_without(size_t skipped) {
    Polynomial product{};
    product[has_zero ? 1 : 0] = 1;
    for (size_t pair = 0; pair < pairs; ++pair) {
      if (pair == skipped) continue;
      for (size_t j = Side; j-- > 0;)
        product[j] = whole_if_near((j >= 2 ? product[j - 2] : 0) - value[pair] * value[pair] * product[j]);
    }
    return product;
  }
};

}  // namespace tarn::cpu
