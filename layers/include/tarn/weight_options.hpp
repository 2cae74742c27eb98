#pragma once

// Initializers, regularizers and constraints. Each is made from a Keras name such as
// "he_normal", from a Keras config, or by one of the functions below.

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

/// Gives a weight its first values: `.kernel_initializer = "he_normal"`.
class Initializer {
 public:
  Initializer(const char* name) : Initializer(Config(name)) {}
  Initializer(const std::string& name) : Initializer(Config(name)) {}
  explicit Initializer(const Config& config);
  /// For values that no config describes. Its `config()` is that of zeros, so it serves only within a layer.
  static Initializer of_function(std::function<Tensor(const Shape& shape, int64_t seed)> function) {
    Initializer made = "zeros";
    made.function_ = std::move(function);
    return made;
  }

  /// Float64 values on the host. `seed` serves unless the initializer has its own.
  Tensor operator()(const Shape& shape, int64_t seed) const { return function_(shape, seed); }
  const Config& config() const { return config_; }

 private:
  Config config_;
  std::function<Tensor(const Shape&, int64_t)> function_;
};

/// What regularizers and constraints share: a function of a weight, or none.
class WeightFunction {
 public:
  explicit operator bool() const { return static_cast<bool>(function_); }
  Tensor operator()(const Tensor& weight) const {
    if (!function_) throw Error("an empty regularizer or constraint was called");
    return function_(weight);
  }
  const Config& config() const { return config_; }

 protected:
  Config config_;
  std::function<Tensor(const Tensor&)> function_;
};

/// Gives a penalty that is added to the loss.
class Regularizer : public WeightFunction {
 public:
  Regularizer() = default;
  Regularizer(const char* name) : Regularizer(Config(name)) {}
  explicit Regularizer(const Config& config);
};

/// Gives the weight's value after an update.
class Constraint : public WeightFunction {
 public:
  Constraint() = default;
  Constraint(const char* name) : Constraint(Config(name)) {}
  explicit Constraint(const Config& config);
};

namespace initializers {

/// Every element is `value`.
Initializer Constant(double value);
/// Uniform on [minval, maxval).
Initializer RandomUniform(double minval = -0.05, double maxval = 0.05, std::optional<int64_t> seed = {});
/// Normally distributed.
Initializer RandomNormal(double mean = 0, double stddev = 0.05, std::optional<int64_t> seed = {});
/// Normal, but drawn again if more than two deviations from the mean.
Initializer TruncatedNormal(double mean = 0, double stddev = 0.05, std::optional<int64_t> seed = {});
/// Mean 0 and variance scale / fan. `mode` is "fan_in", "fan_out" or "fan_avg", and `distribution` is "uniform",
/// "truncated_normal" or "untruncated_normal". Glorot is scale 1 with "fan_avg", and He is scale 2 with "fan_in".
Initializer VarianceScaling(double scale = 1, const std::string& mode = "fan_in",
                            const std::string& distribution = "truncated_normal", std::optional<int64_t> seed = {});
/// `gain` times a matrix of (all other axes, last axis) with orthonormal rows or columns.
Initializer Orthogonal(double gain = 1, std::optional<int64_t> seed = {});

}  // namespace initializers

namespace regularizers {

/// l1 * sum(|w|).
Regularizer L1(double l1 = 0.01);
/// l2 * sum(w^2).
Regularizer L2(double l2 = 0.01);
/// The sum of both.
Regularizer L1L2(double l1, double l2);

}  // namespace regularizers

namespace constraints {

/// Scales down each vector along `axis` whose Euclidean norm exceeds `max_value`.
Constraint MaxNorm(double max_value = 2, const Sizes& axis = 0);
/// Scales each such vector to the norm rate * clip(norm, min_value, max_value) + (1 - rate) * norm.
Constraint MinMaxNorm(double min_value = 0, double max_value = 1, double rate = 1, const Sizes& axis = 0);
/// Scales each such vector to the norm 1.
Constraint UnitNorm(const Sizes& axis = 0);
/// max(w, 0).
Constraint NonNeg();

}  // namespace constraints

void from_config(const Config& config, Initializer& value);
inline void from_config(const Config& config, Regularizer& value) { value = Regularizer(config); }
inline void from_config(const Config& config, Constraint& value) { value = Constraint(config); }
inline Config to_config(const Initializer& value) { return value.config(); }
inline Config to_config(const WeightFunction& value) { return value.config(); }

}  // namespace tarn
