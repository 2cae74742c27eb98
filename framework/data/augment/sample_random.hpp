// The few random numbers of one sample. They are SplitMix64's, which needs no set-up, and whose distributions here,
// unlike those of <random>, are the same with every standard library.
#pragma once

#include <cmath>
#include <cstdint>

namespace tarn {

class SampleRandom {
 public:
  explicit SampleRandom(int64_t seed) : state_(static_cast<uint64_t>(seed)) {}

  uint64_t bits() {
    state_ += 0x9E3779B97F4A7C15;
    uint64_t mixed = (state_ ^ state_ >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return mixed ^ mixed >> 31;
  }

  /// In [0, 1), and in [-limit, limit).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double within(double limit) { return limit * (2 * uniform() - 1); }
  int64_t below(int64_t end) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(end)); }

  /// Beta(alpha, alpha) by Jöhnk's method, which is quick for the small alphas of mixing.
  double beta(double alpha) {
    while (true) {
      const double x = std::pow(uniform(), 1 / alpha);
      const double y = std::pow(uniform(), 1 / alpha);
      if (x + y <= 1 && x + y > 0) return x / (x + y);
    }
  }

 private:
  uint64_t state_;
};

/// Never negative.
inline int64_t seed_of_sample(int64_t seed, int64_t epoch, int64_t row) {
  for (const int64_t part : {epoch, row, int64_t{0}})
    seed = static_cast<int64_t>(SampleRandom(seed).bits() >> 1) ^ part;
  return seed;
}

}  // namespace tarn
