#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

class Loss;
struct LossRule;

/// From (y_true, y_pred) to one value per sample, or per position in a sample.
using LossFunction = std::function<Tensor(const Tensor&, const Tensor&)>;

/// What converts to a LossFunction, apart from a Loss, whose result is already reduced.
template <class Function>
concept PerSampleFunction =
    !std::derived_from<Function, Loss> && std::is_invocable_r_v<Tensor, Function&, const Tensor&, const Tensor&>;

// A reduction is "sum_over_batch_size", "sum", "mean_with_sample_weight" or "none".

struct LambdaLossOptions {
  /// A saved model finds the function again if `register_loss` has it under this name.
  std::string name = "lambda";
  std::string reduction = "sum_over_batch_size";
};

/// A loss by its name, such as "mse", from a Keras config, from one of the functions below, or from a lambda.
class Loss {
 public:
  /// No loss, for an output that is not trained.
  Loss() = default;
  Loss(const char* name) : Loss(Config(name)) {}
  Loss(const std::string& name) : Loss(Config(name)) {}
  explicit Loss(const Config& config);
  /// function(y_true, y_pred), in ordinary ops. As in Keras, targets of shape (n) become (n, 1) for an output of that
  /// shape. A value that it captures by reference may change between epochs, and between calls of the model's methods.
  template <PerSampleFunction Function>
  Loss(Function function, const LambdaLossOptions& options = {}) : Loss(of_function(std::move(function), options)) {}
  /// For tarn's own use.
  explicit Loss(std::shared_ptr<const LossRule> rule) : rule_(std::move(rule)) {}

  explicit operator bool() const { return rule_ != nullptr; }
  /// Reduced as the config says: by default the weighted sum over the number of values.
  Tensor operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;
  /// Keras's form, or null for no loss.
  Config config() const;
  /// For tarn's own use.
  const LossRule& rule() const;

 private:
  static Loss of_function(const LossFunction& function, const LambdaLossOptions& options);

  std::shared_ptr<const LossRule> rule_;
};

/// Lets `compile`, configs and saved models use `function` under `name`, as a loss or as a metric.
void register_loss(const std::string& name, const LossFunction& function);

struct CrossentropyOptions {
  bool from_logits = false;
  double label_smoothing = 0;  ///< y_true becomes y_true * (1 - label_smoothing) + label_smoothing / classes.
  int64_t axis = -1;
  std::string reduction = "sum_over_batch_size";
};

struct SparseCrossentropyOptions {
  bool from_logits = false;
  std::optional<int64_t> ignore_class{};  ///< Positions with this label count neither in the sum nor in the divisor.
  std::string reduction = "sum_over_batch_size";
  int64_t axis = -1;
};

struct HuberOptions {
  double delta = 1;
  std::string reduction = "sum_over_batch_size";
};

/// -mean(y * log(p) + (1 - y) * log(1 - p)) along `axis`, with y in the shape of p.
Loss BinaryCrossentropy(const CrossentropyOptions& options = {});
/// -sum(y * log(p)) along `axis`, with y in the shape of p.
Loss CategoricalCrossentropy(const CrossentropyOptions& options = {});
/// -log(p[y]), with class numbers y in the shape of p without `axis`.
Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options = {});
/// The mean along the last axis of e^2 / 2 where |e| <= delta, and of delta * (|e| - delta / 2) elsewhere; e = p - y.
Loss Huber(const HuberOptions& options = {});

}  // namespace tarn
