#pragma once

#include <tarn/config.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

struct LossRule;

/// From (y_true, y_pred) to one value per sample, or per position in a sample.
using LossFunction = std::function<Tensor(const Tensor&, const Tensor&)>;

/// A loss by its Keras name, such as "mse", from a Keras config, or from one of the functions below.
class Loss {
 public:
  /// No loss, for an output that is not trained.
  Loss() = default;
  Loss(const char* name) : Loss(Config(name)) {}
  Loss(const std::string& name) : Loss(Config(name)) {}
  explicit Loss(const Config& config);
  explicit Loss(std::shared_ptr<const LossRule> rule) : rule_(std::move(rule)) {}

  explicit operator bool() const { return rule_ != nullptr; }
  /// Reduced as the config says: by default the weighted sum over the number of values.
  Tensor operator()(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight = {}) const;
  Config config() const;
  const LossRule& rule() const;

 private:
  std::shared_ptr<const LossRule> rule_;
};

/// Lets `compile`, configs and saved models use `function` under `name`.
void register_loss(const std::string& name, const LossFunction& function);

// A reduction is "sum_over_batch_size", "sum", "mean_with_sample_weight" or "none".

struct CrossentropyOptions {
  bool from_logits = false;
  double label_smoothing = 0;
  int64_t axis = -1;
  std::string reduction = "sum_over_batch_size";
};

struct SparseCrossentropyOptions {
  bool from_logits = false;
  std::optional<int64_t> ignore_class{};
  std::string reduction = "sum_over_batch_size";
  int64_t axis = -1;
};

struct HuberOptions {
  double delta = 1;
  std::string reduction = "sum_over_batch_size";
};

Loss BinaryCrossentropy(const CrossentropyOptions& options = {});
Loss CategoricalCrossentropy(const CrossentropyOptions& options = {});
Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options = {});
Loss Huber(const HuberOptions& options = {});

}  // namespace tarn
