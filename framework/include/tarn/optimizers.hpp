#pragma once

// Optimizers with Keras's arithmetic. A step clips the gradients, decays the weights, updates them and applies their
// constraints. OptimizerOptions explains the options that all of them have. In the formulas, w is a weight, g its
// gradient, lr the learning rate, and t the number of the step, from 1.

#include <tarn/optimizer_impl.hpp>
#include <tarn/schedules.hpp>
#include <tarn/variable.hpp>

namespace tarn {

struct OptimizerState;

/// A handle to an optimizer and its state: by its name, such as "adam", from a Keras config, from a function below, or
/// from an OptimizerImpl of your own. Copies share the state.
class Optimizer {
 public:
  Optimizer(const char* name) : Optimizer(Config(name)) {}
  Optimizer(const std::string& name) : Optimizer(Config(name)) {}
  explicit Optimizer(const Config& config);
  /// Keeps a copy of `impl`, so later changes to the original have no effect.
  template <std::derived_from<OptimizerImpl> Impl>
  Optimizer(Impl impl, const OptimizerOptions& options = {})
      : Optimizer(std::make_unique<Impl>(std::move(impl)), options) {}
  explicit Optimizer(std::unique_ptr<OptimizerImpl> impl, const OptimizerOptions& options = {});
  /// For tarn's own use.
  explicit Optimizer(std::shared_ptr<OptimizerState> state) : state_(std::move(state)) {}

  /// Takes one step. Nothing changes unless every gradient fits its variable.
  void apply(const Tensors& gradients, const Variables& variables) const;

  /// With `use_ema`, sets the variables to their moving averages. `fit` does so at its end.
  void finalize_variable_values(const Variables& variables) const;

  /// The number of updates so far. With `gradient_accumulation_steps`, several steps make one.
  int64_t iterations() const;
  /// The rate of the next step.
  double learning_rate() const;
  /// Takes effect at the next step, in a captured one too.
  void set_learning_rate(const LearningRate& rate) const;
  /// The state for `trainable`, in the order of Keras's files: the step count, the rate unless it is a schedule, any
  /// moving averages and sums of gradients, and the slots.
  Variables variables(const Variables& trainable) const;
  /// Keras's form, with the current learning rate and without the state.
  Config config() const;
  /// The update rule, which an optimizer of your own may build on.
  const OptimizerImpl& impl() const;
  /// False for one that a file names and tarn lacks. It can be saved again, and any other use is an error.
  bool is_supported() const;
  /// Fails with the reason unless `is_supported()`.
  void require_supported() const;

  /// For tarn's own use. It fails with the reason if the optimizer is not supported.
  OptimizerState& state() const;

 private:
  std::shared_ptr<OptimizerState> state_;
};

struct SGDOptions {
  LearningRate learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct AdamOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct AdamWOptions {
  LearningRate learning_rate = 0.001;
  double weight_decay = 0.004;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct RMSpropOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  bool centered = false;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct AdagradOptions {
  LearningRate learning_rate = 0.001;
  double initial_accumulator_value = 0.1;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct AdadeltaOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct LionOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.99;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

/// For Nadam, Adamax and Lamb.
struct MomentOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct AdafactorOptions {
  LearningRate learning_rate = 0.001;
  double beta_2_decay = -0.8;
  double epsilon_1 = 1e-30;
  double epsilon_2 = 1e-3;
  double clip_threshold = 1;
  bool relative_step = true;  ///< As in Keras, the rate is at most 1 / sqrt(t) either way.
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct FtrlOptions {
  LearningRate learning_rate = 0.001;
  double learning_rate_power = -0.5;
  double initial_accumulator_value = 0.1;
  double l1_regularization_strength = 0;
  double l2_regularization_strength = 0;
  double l2_shrinkage_regularization_strength = 0;
  double beta = 0;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

struct MuonOptions {
  LearningRate learning_rate = 0.001;
  double adam_beta_1 = 0.9;
  double adam_beta_2 = 0.999;
  std::optional<double> adam_weight_decay = 0.004;
  double epsilon = 1e-7;
  std::optional<double> weight_decay = 0.004;
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
  std::vector<std::string> exclude_layers{};  ///< Regular expressions for the names of weights that AdamW updates.
  bool exclude_embeddings = true;
  double muon_a = 3.4445;
  double muon_b = -4.775;
  double muon_c = 2.0315;
  double adam_lr_ratio = 1;
  double momentum = 0.95;
  int64_t ns_steps = 5;
  bool nesterov = true;
  std::optional<double> rms_rate = 0.2;  ///< Scales a step by this times the root of the matrix's longer side.
};

struct ScheduleFreeAdamWOptions {
  LearningRate learning_rate = 0.0025;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-8;
  int64_t warmup_steps = 0;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<int64_t> ema_overwrite_frequency{};
  std::optional<int64_t> gradient_accumulation_steps{};
};

/// v = momentum * v - lr * g, and w += v. With `nesterov`, w += momentum * v - lr * g.
Optimizer SGD(const SGDOptions& options = {});
/// With m and v the moving averages of g and g^2, w -= lr * sqrt(1 - beta_2^t) / (1 - beta_1^t) * m / (sqrt(v) +
/// epsilon). With `amsgrad`, the largest v so far takes the place of v.
Optimizer Adam(const AdamOptions& options = {});
/// Adam, with weight decay by default.
Optimizer AdamW(const AdamWOptions& options = {});
/// With v the moving average of g^2, w -= lr * g / sqrt(v + epsilon). With `centered`, v is the variance of g.
Optimizer RMSprop(const RMSpropOptions& options = {});
/// a += g^2, and w -= lr * g / sqrt(a + epsilon).
Optimizer Adagrad(const AdagradOptions& options = {});
/// With v and u the moving averages of g^2 and d^2, d = g * sqrt(u + epsilon) / sqrt(v + epsilon), and w -= lr * d.
Optimizer Adadelta(const AdadeltaOptions& options = {});
/// w -= lr * sign(beta_1 * m + (1 - beta_1) * g), and then m = beta_2 * m + (1 - beta_2) * g.
Optimizer Lion(const LionOptions& options = {});
/// Adam with Nesterov's momentum, which rises from beta_1 / 2 to beta_1.
Optimizer Nadam(const MomentOptions& options = {});
/// With m the moving average of g, u = max(beta_2 * u, |g|), and w -= lr * m / ((1 - beta_1^t) * (u + epsilon)).
Optimizer Adamax(const MomentOptions& options = {});
/// Adam, with each weight's step scaled to lr times the weight's own norm.
Optimizer Lamb(const MomentOptions& options = {});
/// Divides g by the root of its mean square, which for a matrix is kept by rows and by columns.
Optimizer Adafactor(const AdafactorOptions& options = {});
/// Follow the regularized leader: with an L1 strength, it sets weights to exactly 0.
Optimizer Ftrl(const FtrlOptions& options = {});
/// Moves each matrix along its momentum, made nearly orthogonal. Other weights get AdamW.
Optimizer Muon(const MuonOptions& options = {});
/// Needs no schedule: the weights lie between RMSprop's iterates and their running average.
Optimizer ScheduleFreeAdamW(const ScheduleFreeAdamWOptions& options = {});

}  // namespace tarn
