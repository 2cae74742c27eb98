#pragma once

#include <cstdint>

#include "backends/support/host_device.hpp"

namespace tarn::cuda {

/// Division by a number that the host knows, as a multiplication and a shift wherever 31 bits suffice (Granlund and
/// Montgomery's method). Kernels use it to take a flat index apart:
///
///     const int64_t column = columns.divmod(index);  // Now `index` is the row.
class Divisor {
 public:
  Divisor(int64_t value = 1) : value_(value) {
    while (value <= INT32_MAX && int64_t{1} << shift_ < value) ++shift_;
    if (value <= INT32_MAX) {
      magic_ = static_cast<uint32_t>((uint64_t{1} << 32) * ((uint64_t{1} << shift_) - value) / value + 1);
    }
  }

  TARN_HOST_DEVICE int64_t value() const { return value_; }

  /// Gives the remainder, and leaves the quotient in n, which must not be negative.
  TARN_HOST_DEVICE int64_t divmod(int64_t& n) const {
    if ((n | value_) > INT32_MAX) {
      const int64_t remainder = n % value_;
      n /= value_;
      return remainder;
    }
    const auto low = static_cast<uint32_t>(n);
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{low} * magic_ >> 32) + low) >> shift_;
    n = quotient;
    return low - quotient * static_cast<uint32_t>(value_);
  }

  TARN_HOST_DEVICE int64_t quotient(int64_t n) const {
    divmod(n);
    return n;
  }

 private:
  int64_t value_;
  uint32_t magic_ = 0;
  uint32_t shift_ = 0;
};

}  // namespace tarn::cuda
