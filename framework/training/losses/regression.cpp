// Losses that are the mean of a cost of each error, y_pred - y_true.

#include <numbers>

#include "framework/training/losses/builtin_loss.hpp"

namespace tarn {
namespace {

void set_cost(LossRule& rule, const std::function<Tensor(const Tensor&)>& cost) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = [cost](const Tensor& y_true, const Tensor& y_pred) {
    return mean_within_samples(cost(y_pred - dense_targets(y_true, y_pred)), -1);
  };
}

void bind_squared_error(Fields& /*fields*/, LossRule& rule) {
  set_cost(rule, [](const Tensor& error) { return ops::square(error); });
}

void bind_absolute_error(Fields& /*fields*/, LossRule& rule) {
  set_cost(rule, [](const Tensor& error) { return ops::abs(error); });
}

void describe_huber(Fields& fields, HuberOptions& options) {
  fields("delta", options.delta);
  if (!(options.delta > 0)) fail("delta must be above 0, got {}", options.delta);
}

void bind_huber(Fields& fields, LossRule& rule) {
  HuberOptions options;
  describe_huber(fields, options);
  set_cost(rule, [delta = options.delta](const Tensor& error) {
    const Tensor size = ops::abs(error);
    return ops::where(ops::less_equal(size, delta), 0.5 * ops::square(error), delta * (size - 0.5 * delta));
  });
}

void bind_percentage_error(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    const Tensor y = dense_targets(y_true, y_pred);
    return 100 * mean_within_samples(ops::abs((y - y_pred) / ops::maximum(ops::abs(y), keras_epsilon)), -1);
  };
}

void bind_logarithmic_error(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = [](const Tensor& y_true, const Tensor& y_pred) {
    const auto logarithm = [](const Tensor& x) { return ops::log1p(ops::maximum(x, keras_epsilon)); };
    return mean_within_samples(ops::square(logarithm(y_pred) - logarithm(dense_targets(y_true, y_pred))), -1);
  };
}

void bind_log_cosh(Fields& /*fields*/, LossRule& rule) {
  rule.labels = {LabelForm::Kind::values};
  rule.values = log_cosh_errors;
}

}  // namespace

Tensor log_cosh_errors(const Tensor& y_true, const Tensor& y_pred) {
  const Tensor error = y_pred - dense_targets(y_true, y_pred);
  // This form of log(cosh(error)) cannot overflow.
  return mean_within_samples(error + ops::softplus(-2 * error) - std::numbers::ln2, -1);
}

void add_scaled_error_losses(LossTable& table) {
  for (const char* name : {"mean_absolute_percentage_error", "mape"})
    table[name] = {"MeanAbsolutePercentageError", bind_percentage_error};
  for (const char* name : {"mean_squared_logarithmic_error", "msle"})
    table[name] = {"MeanSquaredLogarithmicError", bind_logarithmic_error};
  for (const char* name : {"log_cosh", "logcosh"}) table[name] = {"LogCosh", bind_log_cosh};
}

void add_regression_losses(LossTable& table) {
  for (const char* name : {"mean_squared_error", "mse"}) table[name] = {"MeanSquaredError", bind_squared_error};
  for (const char* name : {"mean_absolute_error", "mae"}) table[name] = {"MeanAbsoluteError", bind_absolute_error};
  for (const char* name : {"huber", "huber_loss"}) table[name] = {"Huber", bind_huber};
}

Loss Huber(const HuberOptions& options) { return loss_with("Huber", options, describe_huber); }

}  // namespace tarn
