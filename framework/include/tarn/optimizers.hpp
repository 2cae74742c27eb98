#pragma once

// Optimizers with Keras's arithmetic. A step clips the gradients, decays the weights, updates them and applies their
// constraints. At most one of the three kinds of clipping may be given.

#include <tarn/schedules.hpp>
#include <tarn/variable.hpp>

namespace tarn {

struct OptimizerState;

/// A handle to an optimizer and its state: by its Keras name, such as "adam", from a Keras config, or from a function
/// below.
class Optimizer {
 public:
  Optimizer(const char* name) : Optimizer(Config(name)) {}
  Optimizer(const std::string& name) : Optimizer(Config(name)) {}
  explicit Optimizer(const Config& config);
  explicit Optimizer(std::shared_ptr<OptimizerState> state) : state_(std::move(state)) {}

  /// Takes one step. Nothing changes unless every gradient fits its variable.
  void apply(const Tensors& gradients, const Variables& variables) const;

  int64_t iterations() const;
  /// The rate of the next step.
  double learning_rate() const;
  void set_learning_rate(const LearningRate& rate) const;
  /// The state for `trainable`, in the order of Keras's files: the step count, the rate unless it is a schedule, slots.
  Variables variables(const Variables& trainable) const;
  Config config() const;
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

Optimizer SGD(const SGDOptions& options = {});
Optimizer Adam(const AdamOptions& options = {});
Optimizer AdamW(const AdamWOptions& options = {});
Optimizer RMSprop(const RMSpropOptions& options = {});
Optimizer Adagrad(const AdagradOptions& options = {});

}  // namespace tarn
