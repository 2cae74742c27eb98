#pragma once

// How a weight starts, what it costs and where it may go. Each of the three is made from a Keras name such as
// "he_normal", from a Keras config, or by one of the functions below.

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

class Initializer {
 public:
  Initializer(const char* name) : Initializer(Config(name)) {}
  Initializer(const std::string& name) : Initializer(Config(name)) {}
  explicit Initializer(const Config& config);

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

Initializer Constant(double value);
Initializer RandomUniform(double minval = -0.05, double maxval = 0.05, std::optional<int64_t> seed = {});
Initializer RandomNormal(double mean = 0, double stddev = 0.05, std::optional<int64_t> seed = {});
Initializer TruncatedNormal(double mean = 0, double stddev = 0.05, std::optional<int64_t> seed = {});
Initializer VarianceScaling(double scale = 1, const std::string& mode = "fan_in",
                            const std::string& distribution = "truncated_normal", std::optional<int64_t> seed = {});
Initializer Orthogonal(double gain = 1, std::optional<int64_t> seed = {});

}  // namespace initializers

namespace regularizers {

Regularizer L1(double l1 = 0.01);
Regularizer L2(double l2 = 0.01);
Regularizer L1L2(double l1, double l2);

}  // namespace regularizers

namespace constraints {

Constraint MaxNorm(double max_value = 2, const Sizes& axis = 0);
Constraint MinMaxNorm(double min_value = 0, double max_value = 1, double rate = 1, const Sizes& axis = 0);
Constraint UnitNorm(const Sizes& axis = 0);
Constraint NonNeg();

}  // namespace constraints

void from_config(const Config& config, Initializer& value);
inline void from_config(const Config& config, Regularizer& value) { value = Regularizer(config); }
inline void from_config(const Config& config, Constraint& value) { value = Constraint(config); }
inline Config to_config(const Initializer& value) { return value.config(); }
inline Config to_config(const WeightFunction& value) { return value.config(); }

}  // namespace tarn
