#pragma once

// What each elementwise code means, one element at a time. The reference is made of these, and the cpu backend uses
// them for arguments outside the range of its vector approximations.

#include <tarn/backend.hpp>
#include <tarn/error.hpp>

#include <cmath>
#include <limits>

#include "backends/support/host_device.hpp"

namespace tarn {

/// Ends a switch for a code that T does not have, such as `exp` for integers. Ops cast such operands first. This
/// stands in for fail_for_enumerator, which a GPU cannot call.
template <class T>
TARN_HOST_DEVICE T fail_for_code() {
#ifdef __CUDA_ARCH__
  __trap();
  return T{};
#else
  throw Error("an elementwise kernel was given a function that its operands' type does not have");
#endif
}

template <class T>
TARN_HOST_DEVICE bool is_not_a_number(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(value);
  return false;
}

/// A float becomes an integer by truncation, clamped to the range, with 0 for NaN.
template <class To, class From>
TARN_HOST_DEVICE To convert_element(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
  }
  return static_cast<To>(value);
}

template <std::floating_point T>
TARN_HOST_DEVICE T evaluate(Unary code, T x) {
  switch (code) {
    case Unary::negative: return -x;
    case Unary::abs: return std::abs(x);
    case Unary::sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case Unary::floor: return std::floor(x);
    case Unary::round: return std::nearbyint(x);
    case Unary::relu: return x < 0 ? 0 : x;
    case Unary::sqrt: return std::sqrt(x);
    case Unary::rsqrt: return 1 / std::sqrt(x);
    case Unary::exp: return std::exp(x);
    case Unary::expm1: return std::expm1(x);
    case Unary::log: return std::log(x);
    case Unary::log1p: return std::log1p(x);
    case Unary::tanh: return std::tanh(x);
    case Unary::sigmoid: return 1 / (1 + std::exp(-x));
    case Unary::softplus: return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
    case Unary::erf: return std::erf(x);
    case Unary::sin: return std::sin(x);
    case Unary::cos: return std::cos(x);
  }
  return fail_for_code<T>();
}

/// The codes that mean the same for floats and integers.
template <class T>
TARN_HOST_DEVICE T evaluate_ordering(Binary code, T a, T b) {
  switch (code) {
    case Binary::maximum: return a > b || is_not_a_number(a) ? a : b;
    case Binary::minimum: return a < b || is_not_a_number(a) ? a : b;
    case Binary::keep_where_positive: return b > 0 ? a : 0;
    case Binary::equal: return a == b;
    case Binary::not_equal: return a != b;
    case Binary::less: return a < b;
    case Binary::less_equal: return a <= b;
    case Binary::add:
    case Binary::subtract:
    case Binary::multiply:
    case Binary::divide:
    case Binary::floor_divide:
    case Binary::mod:
    case Binary::power: break;
  }
  return fail_for_code<T>();
}

/// The remainder with the sign of the divisor, from the one with the sign of the dividend.
template <class T>
TARN_HOST_DEVICE T floored_remainder(T truncated, T divisor) {
  return truncated != 0 && (truncated < 0) != (divisor < 0) ? truncated + divisor : truncated;
}

template <std::floating_point T>
TARN_HOST_DEVICE T evaluate(Binary code, T a, T b) {
  switch (code) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::divide: return a / b;
    case Binary::floor_divide:
      // Through the remainder, since a / b may round up to a whole number: 1 // 0.1 is 9.
      return b != 0 && std::isfinite(a) && std::isfinite(b)
                 ? std::nearbyint((a - floored_remainder(std::fmod(a, b), b)) / b)
                 : std::floor(a / b);
    case Binary::mod: return floored_remainder(std::fmod(a, b), b);
    case Binary::power: return std::pow(a, b);
    case Binary::maximum:
    case Binary::minimum:
    case Binary::keep_where_positive:
    case Binary::equal:
    case Binary::not_equal:
    case Binary::less:
    case Binary::less_equal: return evaluate_ordering(code, a, b);
  }
  return fail_for_code<T>();
}

constexpr bool divides_by_zero(Binary code, int64_t b) {
  return b == 0 && (code == Binary::floor_divide || code == Binary::mod);
}

/// Integers wrap around. A division by zero gives 0, and is the caller's to report.
TARN_HOST_DEVICE inline int64_t evaluate(Binary code, int64_t a, int64_t b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  if (divides_by_zero(code, b)) return 0;
  switch (code) {
    case Binary::add: return static_cast<int64_t>(left + right);
    case Binary::subtract: return static_cast<int64_t>(left - right);
    case Binary::multiply: return static_cast<int64_t>(left * right);
    case Binary::floor_divide:
      if (b == -1) return static_cast<int64_t>(0 - left);  // Dividing the lowest integer would trap.
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Binary::mod: return b == -1 ? 0 : floored_remainder(a % b, b);
    case Binary::maximum:
    case Binary::minimum:
    case Binary::keep_where_positive:
    case Binary::equal:
    case Binary::not_equal:
    case Binary::less:
    case Binary::less_equal: return evaluate_ordering(code, a, b);
    case Binary::divide:
    case Binary::power: break;
  }
  return fail_for_code<int64_t>();
}

TARN_HOST_DEVICE inline int64_t evaluate(Unary code, int64_t x) {
  switch (code) {
    case Unary::negative: return evaluate(Binary::subtract, int64_t{0}, x);
    case Unary::abs: return x < 0 ? evaluate(Unary::negative, x) : x;
    case Unary::sign: return x > 0 ? 1 : x < 0 ? -1 : 0;
    case Unary::relu: return x < 0 ? 0 : x;
    case Unary::floor:
    case Unary::round: return x;
    case Unary::sqrt:
    case Unary::rsqrt:
    case Unary::exp:
    case Unary::expm1:
    case Unary::log:
    case Unary::log1p:
    case Unary::tanh:
    case Unary::sigmoid:
    case Unary::softplus:
    case Unary::erf:
    case Unary::sin:
    case Unary::cos: break;
  }
  return fail_for_code<int64_t>();
}

/// The function that takes a reduction from one element to the next.
inline Binary step_of(Reduction code) {
  switch (code) {
    case Reduction::sum: return Binary::add;
    case Reduction::product: return Binary::multiply;
    case Reduction::max: return Binary::maximum;
    case Reduction::min: return Binary::minimum;
  }
  return fail_for_code<Binary>();
}

/// Whether `candidate` replaces `best` in a search for the first max or min, where NaN beats any number.
template <class T>
TARN_HOST_DEVICE bool beats(Reduction code, T candidate, T best) {
  if (is_not_a_number(best)) return false;
  return is_not_a_number(candidate) || (code == Reduction::max ? candidate > best : candidate < best);
}

}  // namespace tarn
