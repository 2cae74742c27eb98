#include "framework/cli/device_check.hpp"

#include <tarn/tarn.hpp>

#include "autograd/ops/conv.hpp"
#include "backends/support/fail.hpp"
#include "framework/cli/streams.hpp"
#include "framework/reporting/text.hpp"

namespace tarn::cli {
namespace {

using namespace ops;
using Inputs = const Tensors&;

struct KernelCase {
  const char* kernels;  ///< Those of the result and of its gradients.
  std::vector<Shape> inputs;
  std::function<Tensor(Inputs)> function;

  bool may_use_tensor_cores() const {
    return std::string_view(kernels).starts_with("conv") || std::string_view(kernels) == "matmul";
  }
};

Tensor indices_below(const Tensor& x, int64_t limit) { return mod(floor(x * 100).to(DType::int64), limit); }

Tensor after_two_steps(const Optimizer& optimizer, Inputs x) {
  const NoGradient no_gradient;
  const Variable weight(x[0]);
  for (const Tensor& gradient : {x[0] + 9, x[0] - 9}) optimizer.apply({gradient}, {weight});
  return weight;
}

std::vector<KernelCase> kernel_cases() {
  const Shape images{3, 23, 19, 11};
  return {
      {"fill, copy",
       {{5, 37, 21}},
       [](Inputs x) {
         return transpose(pad(x[0], {{1, 0}, {0, 2}, {3, 1}}, 2), {0, 2, 1});
       }},
      {"cast",
       {{1001}},
       [](Inputs x) { return x[0].to(DType::float64).to(DType::float32) + (9 * x[0]).to(DType::int32); }},
      {"gather, scatter_add",
       {{3, 50, 7}, {3, 90, 7}},
       [](Inputs x) { return take_along_axis(x[0], indices_below(x[1], 50), 1); }},
      {"unary",
       {{1001}},
       [](Inputs x) {
         return tanh(x[0]) + erf(x[0]) + log(softplus(x[0])) + sigmoid(x[0]) * cos(x[0]) + sqrt(exp(x[0]));
       }},
      {"binary",
       {{7, 1, 33}, {5, 1}},
       [](Inputs x) { return maximum(x[0], x[1]) * x[1] - power(square(x[0]) + 1, x[1]) / 3; }},
      {"select", {{7, 33}, {33}}, [](Inputs x) { return where(less(x[0], x[1]), x[0], 2 * x[1]); }},
      {"reduce", {{3, 9001, 5}}, [](Inputs x) { return sum(x[0], 1) / 90 + max(x[0], 1) + sum(min(x[0], -1)) / 9000; }},
      {"arg_reduce", {{5, 9001}}, [](Inputs x) { return argmax(round(x[0])) + 2 * argmin(x[0]); }},
      {"softmax", {{9, 301}}, [](Inputs x) { return 100 * softmax(x[0]) + log_softmax(x[0]); }},
      {"matmul", {{2, 37, 53}, {2, 53, 29}}, [](Inputs x) { return matmul(x[0], x[1]); }},
      {"conv and its gradients, 3x3",
       {images, {3, 3, 11, 21}, {21}},
       [](Inputs x) { return conv_with_bias(x[0], x[1], x[2], false, {.padding = "same"}); }},
      {"conv, uneven padding",
       {images, {2, 4, 11, 5}},
       [](Inputs x) { return conv(x[0], x[1], {.strides = 2, .padding = "same"}); }},
      {"conv, wide",
       {{2, 7, 6, 131}, {2, 3, 131, 133}},
       [](Inputs x) { return conv(x[0], x[1], {.padding = "same"}); }},
      {"conv, 1x1", {images, {1, 1, 11, 19}}, [](Inputs x) { return conv(x[0], x[1]); }},
      {"conv, depthwise",
       {images, {3, 3, 1, 11}},
       [](Inputs x) { return conv(x[0], x[1], {.strides = 2, .padding = "same", .groups = 11}); }},
      {"conv, 1D in groups",
       {{3, 41, 6}, {3, 2, 9}},
       [](Inputs x) { return conv(x[0], x[1], {.padding = "causal", .dilation_rate = 2, .groups = 3}); }},
      {"conv, 3D", {{2, 7, 6, 5, 3}, {3, 2, 3, 3, 5}}, [](Inputs x) { return conv(x[0], x[1], {.padding = 1}); }},
      {"max_pool and its gradient",
       {images},
       [](Inputs x) {
         return max_pool(round(x[0]), {.pool_size = 3, .strides = 2}) + max_pool(x[0], {.pool_size = 3, .strides = 2});
       }},
      {"max_pool, large windows",
       {images},
       [](Inputs x) { return adaptive_max_pool(x[0], {.output_size = 2, .data_format = "channels_first"}); }},
      {"average_pool and its gradient",
       {images},
       [](Inputs x) { return average_pool(x[0], {.pool_size = 3, .strides = 1, .padding = "same"}); }},
      {"average_pool, large windows",
       {images},
       [](Inputs x) { return adaptive_average_pool(x[0], {.output_size = 2}); }},
      {"lp_pool and its gradient",
       {images},
       [](Inputs x) { return lp_pool(x[0], {.norm_type = 3, .pool_size = 3, .strides = 2}); }},
      {"channel_moments, batch_norm and its gradients",
       {{5003, 11}, {11}, {11}},
       [](Inputs x) { return batch_norm_training(x[0] + 9, x[1], x[2]).output; }},
      {"batch_norm, four channels at once",
       {{1003, 12}, {12}, {12}},
       [](Inputs x) { return batch_norm_training(x[0] + 9, x[1], x[2]).output; }},
      {"random",
       {{1001}},
       [](Inputs x) {
         return random::normal({1001}, {.seed = 1, .device = x[0].device()}) +
                random::uniform({1001}, {.seed = 2, .device = x[0].device()});
       }},
      {"optimizer_step", {{1001}}, [](Inputs x) {
         return after_two_steps(AdamW({.learning_rate = 0.3, .amsgrad = true}), x) +
                after_two_steps(SGD({.momentum = 0.9, .nesterov = true}), x) +
                after_two_steps(RMSprop({.learning_rate = 0.1, .momentum = 0.5, .centered = true}), x) +
                after_two_steps(Adagrad({.learning_rate = 0.3}), x);
       }}};
}

/// The result and each gradient, in float64 on the host.
Tensors results_on(Device device, const KernelCase& entry) {
  Tensors inputs;
  for (const Shape& shape : entry.inputs) {
    inputs.push_back(random::normal(shape, {.seed = std::ssize(inputs), .device = Device::host()}).to(device));
  }
  const auto [result, pullback] = vjp([&](Inputs x) { return entry.function(x).to(DType::float32); }, inputs);
  Tensors results = pullback(random::normal(result.shape(), {.seed = 99, .device = Device::host()}).to(device));
  results.push_back(result);
  for (Tensor& tensor : results) tensor = tensor.to("reference").to(DType::float64);
  return results;
}

/// Relative to the largest expected magnitude. NaN counts as infinite.
double worst_error(Device device, const KernelCase& entry) {
  const Tensors expected = results_on("reference", entry);
  const Tensors got = results_on(device, entry);
  double worst = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const auto error = (max(abs(got[i] - expected[i])) / maximum(max(abs(expected[i])), 1e-30)).item<double>();
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

}  // namespace

DeviceCheck check_device(Device device) {
  constexpr double float32_tolerance = 2e-5;
  // Each of a product's two factors is off by up to 2^-11, or by twice that where the hardware truncates.
  constexpr double tf32_tolerance = 2e-3;
  const bool uses_tf32 = device.precision() == MatmulPrecision::tf32;
  DeviceCheck check;
  std::vector<std::vector<std::string>> rows{{"Kernels of " + device.name(), "Result", "Worst error"}};
  for (const KernelCase& entry : kernel_cases()) {
    double error = INFINITY;
    try {
      error = worst_error(device, entry);
    } catch (const Error& failure) {
      tell(fmt::format("{}: {}", entry.kernels, failure.what()));
    }
    const bool passed = error <= (uses_tf32 && entry.may_use_tensor_cores() ? tf32_tolerance : float32_tolerance);
    check.passed = check.passed && passed;
    rows.push_back({entry.kernels, passed ? "ok" : "FAILED", fmt::format("{:.1e}", error)});
    check.kernels.push_back(Config::object(
        {{"name", entry.kernels}, {"passed", passed}, {"error", std::isfinite(error) ? error : Config()}}));
  }
  check.table = table_text(rows, 2);
  return check;
}

}  // namespace tarn::cli
