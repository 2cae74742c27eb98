#pragma once

// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011): random bits as a pure function of a key and a
// counter. It only adds, rotates and xors, so loops over it vectorise.

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "backends/support/host_device.hpp"

namespace tarn {

struct WordPair {
  uint32_t low;
  uint32_t high;
};

constexpr WordPair split_words(uint64_t value) {
  return {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)};
}

constexpr uint64_t join_words(WordPair words) { return static_cast<uint64_t>(words.high) << 32 | words.low; }

[[gnu::always_inline]] constexpr WordPair threefry(WordPair key, WordPair counter) {
  constexpr int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t key_parity = 0x1BD11BDAU;
  const uint32_t schedule[3] = {key.low, key.high, key.low ^ key.high ^ key_parity};
  uint32_t low = counter.low + key.low;
  uint32_t high = counter.high + key.high;
#ifndef __CUDACC__
#pragma GCC unroll 20
#endif
  for (uint32_t round = 0; round < 20; ++round) {
    const int rotation = rotations[round % 8];
    low += high;
    high = (high << rotation | high >> (32 - rotation)) ^ low;
    if (round % 4 == 3) {
      const uint32_t injection = round / 4 + 1;
      low += schedule[injection % 3];
      high += schedule[(injection + 1) % 3] + injection;
    }
  }
  return {low, high};
}

/// The stream that a `random` kernel's key {seed, step, first sample} stands for.
struct RandomStream {
  WordPair key;
  uint64_t first;

  constexpr RandomStream(const int64_t* fields, int64_t sample_size)
      : key(threefry(split_words(fields[0]), split_words(fields[1]))),
        first(static_cast<uint64_t>(fields[2]) * static_cast<uint64_t>(sample_size)) {}

  [[gnu::always_inline]] constexpr WordPair bits(int64_t element) const {
    return threefry(key, split_words(first + element));
  }
};

/// In [0, 1), from 24 bits, so that float32 and float64 draws are equal.
[[gnu::always_inline]] constexpr float unit_interval(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 8)) * 0x1p-24F;
}

/// Box and Muller's transform.
TARN_HOST_DEVICE inline double standard_normal(WordPair bits) {
  return std::sqrt(-2 * std::log(1.0 - unit_interval(bits.low))) *
         std::cos(2 * std::numbers::pi * unit_interval(bits.high));
}

}  // namespace tarn
