#pragma once

// Integer arithmetic on sizes.

#include "backends/support/fail.hpp"

namespace tarn {

/// Overflow is an error, here and in `checked_add`.
inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size is too large: {} * {} overflows 64 bits", a, b);
  return product;
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size is too large: {} + {} overflows 64 bits", a, b);
  return sum;
}

[[noreturn]] inline void fail_for_index(int64_t index, int64_t size) {
  // An index that was NaN has become the lowest value of its integer type.
  if (index == INT64_MIN || index == INT32_MIN) fail("an index is NaN or far below 0; expected 0 to {}", size - 1);
  fail("index {} is out of range; expected 0 to {}", index, size - 1);
}

/// The index itself, if it is from 0 to size - 1.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < 0 || index >= size) fail_for_index(index, size);
  return index;
}

/// For a >= 0 and b > 0.
constexpr int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_divide(a, multiple) * multiple; }

/// Sums and products in which a free size stays free.
inline int64_t add_sizes(int64_t a, int64_t b) { return a == unknown || b == unknown ? unknown : checked_add(a, b); }
inline int64_t multiply_sizes(int64_t a, int64_t b) {
  return a == unknown || b == unknown ? unknown : checked_multiply(a, b);
}

/// Whether two sizes could be equal once they are known.
constexpr bool sizes_agree(int64_t a, int64_t b) { return a == b || a == unknown || b == unknown; }

}  // namespace tarn
