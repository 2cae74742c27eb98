#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

/// A constant, or a schedule over the number of steps taken so far.
class LearningRate {
 public:
  LearningRate(double rate);
  /// A number or a Keras schedule.
  explicit LearningRate(const Config& config);

  bool is_schedule() const { return config_.is_object(); }
  /// Both are float32 scalars.
  Tensor operator()(const Tensor& step) const { return function_(step); }
  double at(int64_t step) const;
  const Config& config() const { return config_; }

 private:
  Config config_;
  std::function<Tensor(const Tensor&)> function_;
};

struct CosineDecayOptions {
  double initial_learning_rate = 0;
  int64_t decay_steps = 0;
  double alpha = 0;
  std::optional<double> warmup_target{};  ///< If given, the rate first rises to it over `warmup_steps`.
  int64_t warmup_steps = 0;
};

struct CosineDecayRestartsOptions {
  double initial_learning_rate = 0;
  int64_t first_decay_steps = 0;
  double t_mul = 2;
  double m_mul = 1;
  double alpha = 0;
};

struct DecayOptions {
  double initial_learning_rate = 0;
  int64_t decay_steps = 0;
  double decay_rate = 1;
  bool staircase = false;
};

struct PolynomialDecayOptions {
  double initial_learning_rate = 0;
  int64_t decay_steps = 0;
  double end_learning_rate = 1e-4;
  double power = 1;
  bool cycle = false;
};

struct PiecewiseConstantDecayOptions {
  std::vector<int64_t> boundaries{};  ///< The last step of each value but the last.
  std::vector<double> values{};
};

LearningRate CosineDecay(const CosineDecayOptions& options);
LearningRate CosineDecayRestarts(const CosineDecayRestartsOptions& options);
LearningRate ExponentialDecay(const DecayOptions& options);
LearningRate InverseTimeDecay(const DecayOptions& options);
LearningRate PolynomialDecay(const PolynomialDecayOptions& options);
LearningRate PiecewiseConstantDecay(const PiecewiseConstantDecayOptions& options);

inline void from_config(const Config& config, LearningRate& value) { value = LearningRate(config); }
inline Config to_config(const LearningRate& value) { return value.config(); }

}  // namespace tarn
