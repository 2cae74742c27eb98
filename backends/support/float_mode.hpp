// The floating-point control register, which each thread has for itself.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tarn {

/// Sets the register while it lives.
class FloatMode {
 public:
  explicit FloatMode(uint64_t mode) : previous_(current()) {
    if (mode != previous_) set(mode);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() {
    if (current() != previous_) set(previous_);
  }

  /// The current mode, with denormal numbers read and written as zero. They can take a hundred times as long.
  static uint64_t without_denormals() { return current() | flush_bits; }

#if defined(__x86_64__)
  static uint64_t current() { return _mm_getcsr() & ~static_cast<unsigned>(_MM_EXCEPT_MASK); }

 private:
  static void set(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
  static constexpr uint64_t flush_bits = 0x8040;  // Flush to zero, and denormals are zero.
#elif defined(__aarch64__)
  static uint64_t current() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }

 private:
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
  static constexpr uint64_t flush_bits = 1U << 24;  // Flush to zero.
#else
  static uint64_t current() { return 0; }

 private:
  static void set(uint64_t /*mode*/) {}
  static constexpr uint64_t flush_bits = 0;
#endif

  uint64_t previous_;
};

}  // namespace tarn
