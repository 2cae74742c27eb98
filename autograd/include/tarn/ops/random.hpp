#pragma once

// Counter-based random numbers: each is a pure function of its seed and position, whatever the device or thread count.

#include <tarn/variable.hpp>

#include <optional>

namespace tarn {

/// Restarts the sequence from which weights, shuffles and unseeded draws get their seeds. The first seed is 0.
void set_random_seed(int64_t seed);

namespace random {

/// The next seed of that sequence.
int64_t next_seed();

/// A stream that gives new numbers at each draw.
class SeedGenerator {
 public:
  /// Without a seed, it takes `next_seed()`.
  explicit SeedGenerator(std::optional<int64_t> seed = {});

  /// The key for one draw. With `first_sample`, a share of a batch gets the numbers it has in the whole batch.
  Tensor next(int64_t first_sample = 0) const;
  /// The int64 vector {seed, draws so far, 0}.
  const Variable& state() const { return state_; }

 private:
  Variable state_;
};

/// Nothing for a fresh seed, a number for the same values each time, or a key from a SeedGenerator.
class Seed {
 public:
  Seed() = default;
  Seed(std::integral auto number) : number_(static_cast<int64_t>(number)) {}
  Seed(std::optional<int64_t> number) : number_(number) {}
  Seed(Tensor key) : key_(std::move(key)) {}

  /// `device` places a key that is made here; a given key stays where it is.
  Tensor key(Device device) const;

 private:
  std::optional<int64_t> number_;
  Tensor key_;
};

struct UniformOptions {
  double minval = 0;
  double maxval = 1;
  DType dtype = DType::float32;
  Seed seed{};
  Device device{};
};

struct NormalOptions {
  double mean = 0;
  double stddev = 1;
  DType dtype = DType::float32;
  Seed seed{};
  Device device{};
};

/// Uniform in [minval, maxval).
Tensor uniform(const Shape& shape, const UniformOptions& options = {});
/// Gaussian, with the given mean and standard deviation.
Tensor normal(const Shape& shape, const NormalOptions& options = {});
/// The int64 numbers from 0 to count - 1 in random order.
Tensor permutation(int64_t count, const Seed& seed = {}, Device device = {});

}  // namespace random
}  // namespace tarn
