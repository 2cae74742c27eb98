#include <tarn/ops.hpp>
#include <tarn/tape.hpp>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/common.hpp"
#include "autograd/transforms/objective.hpp"

namespace tarn {
namespace {

/// Measures a function's cost as the elements its ops produce, which unlike its time is the same in every run.
class WorkCounter final : public Interpreter {
 public:
  int64_t work = 0;

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    Tensors outputs = tarn::apply(op, inputs);
    constexpr int64_t dispatch_cost = 200;  // What any op costs, counted in elements.
    if (!op->is_view()) work += dispatch_cost + outputs[0].size() + inputs.back().size();
    return outputs;
  }
};

Tensors converted(Tensors tensors, DType dtype, Device device) {
  for (Tensor& tensor : tensors) tensor = (is_floating(tensor.dtype()) ? tensor.to(dtype) : tensor).to(device);
  return tensors;
}

/// The square makes the upstream depend on the inputs, so that a linear function's gradient rule is differentiated too.
TensorFunction gradient_of(const TensorFunction& function, int64_t seed) {
  const auto curved = [function](const Tensors& inputs) {
    Tensors outputs = function(inputs);
    for (Tensor& y : outputs) y = is_floating(y.dtype()) ? y + 0.25 * y * y : y;
    return outputs;
  };
  return [objective = Objective(curved, seed)](const Tensors& inputs) {
    Tensors gradients = objective.gradients(inputs);
    std::erase_if(gradients, [](const Tensor& gradient) { return !gradient.defined(); });
    return gradients;
  };
}

/// Each float moved by about a thousandth of itself.
Tensors jittered(Tensors tensors, int64_t seed) {
  for (Tensor& tensor : tensors) {
    if (!is_floating(tensor.dtype())) continue;
    tensor *= random::uniform(tensor.shape(), {0.999, 1.001, DType::float32, seed, tensor.device()});
    ++seed;
  }
  return tensors;
}

double largest_magnitude(const Values& values) {
  double largest = 0;
  for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

/// For each input. Both sides see the same float32 values.
std::vector<WorstElement> compare_float32(const Objective& objective, const Tensors& inputs, Device device,
                                          Device exact_device, double tolerance) {
  const Tensors rounded = converted(inputs, DType::float32, device);
  const Tensors got = objective.gradients(rounded);
  std::vector<Values> expected;
  double overall = 0;
  for (const Tensor& gradient : objective.gradients(converted(rounded, DType::float64, exact_device))) {
    expected.push_back(gradient.defined() ? gradient.to_vector<double>() : Values());
    overall = std::max(overall, largest_magnitude(expected.back()));
  }
  std::vector<WorstElement> worst(inputs.size());
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (expected[n].empty()) continue;
    // A gradient that cancels to zero, as a bias's does before batch normalization, keeps the rounding of its terms.
    constexpr double least_share_of_overall = 0.01;
    const double allowed = tolerance * std::max(largest_magnitude(expected[n]), least_share_of_overall * overall);
    const Values values = got[n].to_vector<double>();
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const double error = std::abs(values[i] - expected[n][i]);
      const double share = share_of(error, allowed);
      if (i == 0 || share > worst[n].share_of_tolerance) {
        worst[n] = {index_of(inputs[n].shape(), i), values[i], expected[n][i], share};
      }
    }
  }
  return worst;
}

/// Rounding can tip a near tie the other way, which a point nearby does not repeat, whereas a wrong kernel does.
std::vector<WorstElement> compare_float32_off_corners(const Objective& objective, const Tensors& inputs, Device device,
                                                      Device exact_device, const GradcheckOptions& options,
                                                      bool& has_moved) {
  const auto all_pass = [](const std::vector<WorstElement>& worst) {
    return std::all_of(worst.begin(), worst.end(), [](const WorstElement& w) { return w.share_of_tolerance <= 1; });
  };
  const double tolerance =
      device.precision() == MatmulPrecision::tf32 ? options.tf32_tolerance : options.float32_tolerance;
  std::vector<WorstElement> first = compare_float32(objective, inputs, device, exact_device, tolerance);
  constexpr int64_t most_attempts = 4;
  constexpr int64_t seeds_per_attempt = 1000;  // Each input takes one.
  for (int64_t attempt = 1; attempt <= most_attempts && !all_pass(first); ++attempt) {
    std::vector<WorstElement> nearby = compare_float32(
        objective, jittered(inputs, options.seed + seeds_per_attempt * attempt), device, exact_device, tolerance);
    has_moved = all_pass(nearby);
    if (has_moved) return nearby;
  }
  return first;
}

std::string worst_text(const WorstElement& worst, std::string_view value_name, std::string_view expected_name) {
  std::vector<std::string> index;
  for (const int64_t position : worst.index) index.push_back(std::to_string(position));
  return fmt::format("worst at [{}]: {} {:.8g}, {} {:.8g}{}", comma_separated(index), value_name, worst.value,
                     expected_name, worst.expected, worst.share_of_tolerance <= 1 ? "" : "  <- FAILED");
}

}  // namespace

std::vector<int64_t> index_of(const Shape& shape, int64_t element) {
  std::vector<int64_t> index(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = element % shape[axis];
    element /= shape[axis];
  }
  return index;
}

double share_of(double error, double allowed) {
  if (error == 0) return 0;
  return std::isfinite(error) ? error / allowed : INFINITY;
}

Tensors Objective::weighted_outputs(const Tensors& inputs) const {
  Tensors outputs = function_(inputs);
  std::erase_if(outputs, [](const Tensor& output) { return !is_floating(output.dtype()); });
  if (outputs.empty()) fail("gradcheck: the function has no float output");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i == weights_.size()) {
      weights_.push_back(random::normal(outputs[i].shape(), {.seed = ~seed_ - static_cast<int64_t>(i)}));
    }
    outputs[i] = outputs[i] * weights_[i].to(outputs[i].device());
  }
  return outputs;
}

Tensors Objective::gradients(const Tensors& inputs) const {
  Tensors arguments;
  Tensors sources;
  GradientTape tape({.persistent = false, .watch_accessed_variables = false});
  for (const Tensor& input : inputs) {
    arguments.push_back(fresh_identity(input));
    if (!is_floating(input.dtype())) continue;
    sources.push_back(arguments.back());
    tape.watch(arguments.back());
  }
  const Tensors found = tape.gradients(weighted_outputs(arguments), sources);
  Tensors all;
  auto next = found.begin();
  for (const Tensor& input : inputs) all.push_back(is_floating(input.dtype()) ? *next++ : Tensor());
  return all;
}

Values Objective::terms(const Tensors& inputs) const {
  Values all;
  for (const Tensor& output : weighted_outputs(inputs)) {
    if (output.dtype() != DType::float64) {
      fail("gradcheck: the function turns float64 into {}, which is too coarse to difference", output.dtype());
    }
    const Values part = output.to_vector<double>();
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

GradcheckReport detail::check_function(const TensorFunction& function, const Tensors& inputs,
                                       const GradcheckOptions& options, const std::vector<std::string>& names) {
  const auto has_gradient = [](const Tensor& input) { return is_floating(input.dtype()) && input.size() > 0; };
  const int64_t tensor_count = std::count_if(inputs.begin(), inputs.end(), has_gradient);
  if (tensor_count == 0) fail("gradcheck: there is no float input or weight to check");
  if (!(options.step > 0 && options.tolerance > 0 && options.float32_tolerance > 0 && options.tf32_tolerance > 0) ||
      options.samples < 0) {
    fail("gradcheck: step and tolerances must be above 0, and samples must not be negative");
  }
  const NoGradient no_gradient;
  const Device device = options.device.value_or(inputs[0].device());
  const Device exact_device = device.backend().uses_host_memory() ? device : "reference";
  if (options.order != 1 && options.order != 2) fail("gradcheck: order must be 1 or 2, got {}", options.order);
  const Objective objective(options.order == 1 ? function : gradient_of(function, options.seed + 1), options.seed);
  const Tensors exact = converted(inputs, DType::float64, exact_device);

  GradcheckOptions settings = options;
  Values centre;
  {
    WorkCounter counter;
    centre = objective.terms(exact);
    // The probes of all tensors together produce about this many elements.
    constexpr int64_t work_budget = 8'000'000;
    constexpr int64_t fewest_samples = 4;
    constexpr int64_t most_samples = 512;
    if (settings.samples == 0) {
      settings.samples = std::clamp<int64_t>(work_budget / counter.work / tensor_count, fewest_samples, most_samples);
    }
  }
  GradcheckReport report{.device = device.name()};
  const Tensors gradients = objective.gradients(exact);
  const std::vector<WorstElement> float32 =
      compare_float32_off_corners(objective, inputs, device, exact_device, options, report.moved_off_corner);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!has_gradient(inputs[i])) continue;
    TensorCheck check{i < names.size() ? names[i] : fmt::format("input {}", i), inputs[i].shape()};
    check_differences(objective, exact, centre, i, gradients[i], settings, check);
    check.float32 = float32[i];
    report.tensors.push_back(check);
  }
  return report;
}

bool GradcheckReport::passed() const {
  return std::all_of(tensors.begin(), tensors.end(), [](const TensorCheck& check) { return check.passed(); });
}

int64_t GradcheckReport::non_smooth() const {
  int64_t total = 0;
  for (const TensorCheck& check : tensors) total += check.non_smooth;
  return total;
}

std::ostream& operator<<(std::ostream& stream, const GradcheckReport& report) {
  stream << (report.passed() ? "gradcheck passed" : "gradcheck FAILED");
  for (const TensorCheck& check : report.tensors) {
    stream << fmt::format("\n  {} {}: {} probes", check.name, check.shape, check.probes);
    if (check.non_smooth > 0) stream << fmt::format(", {} at non-smooth points", check.non_smooth);
    if (check.non_smooth < check.probes || !check.differences.index.empty()) {
      stream << "\n    " << worst_text(check.differences, "analytic", "central difference");
    }
    stream << "\n    "
           << worst_text(
                  check.float32,
                  report.device + (Device(report.device).precision() == MatmulPrecision::tf32 ? " TF32" : " float32"),
                  "float64");
  }
  if (report.moved_off_corner) {
    stream << "\n  float32 was compared at a point nearby, because it rounds across a corner at this one";
  }
  return stream;
}

}  // namespace tarn
