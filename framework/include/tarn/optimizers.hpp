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

  /// The number of steps taken so far.
  int64_t iterations() const;
  /// The rate of the next step.
  double learning_rate() const;
  /// Takes effect at the next step, in a captured one too.
  void set_learning_rate(const LearningRate& rate) const;
  /// The state for `trainable`, in the order of Keras's files: the step count, the rate unless it is a schedule, slots.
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
};

struct AdagradOptions {
  LearningRate learning_rate = 0.001;
  double initial_accumulator_value = 0.1;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
};

struct AdadeltaOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
};

struct LionOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.99;
  std::optional<double> weight_decay{};
  std::optional<double> clipnorm{};
  std::optional<double> clipvalue{};
  std::optional<double> global_clipnorm{};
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

}  // namespace tarn
