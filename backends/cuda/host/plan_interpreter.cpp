#include "backends/cuda/host/plan_interpreter.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "backends/cuda/host/machine.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda::host {
namespace {

using Json = nlohmann::json;

void expect_value(const Json& node, const char* key, const Json& value) {
  if (node.at(key) != value) fail("cuda-host cannot run a plan whose {} is {}", key, node.at(key).dump());
}

template <size_t N>
void read_numbers(const Json& list, std::array<int64_t, N>& numbers) {
  for (size_t i = 0; i < list.size(); ++i) numbers.at(i) = list[i].get<int64_t>();
}

/// y += factor * x, on `count` numbers.
void add_scaled(double* y, double factor, const double* x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] += factor * x[i];
}

}  // namespace

PlanInterpreter::PlanInterpreter(const char* json, bool uses_tf32) : uses_tf32_(uses_tf32) {
  const Json graph = Json::parse(json).at("operationGraph");
  for (const Json& tensor : graph.at("tensors")) {
    expect_value(tensor, "dataType", "CUDNN_DATA_FLOAT");
    Array& array = arrays_[tensor.at("name").get<std::string>()];
    read_numbers(tensor.at("dim"), array.sizes);
    read_numbers(tensor.at("stride"), array.strides);
    array.is_virtual = tensor.at("isVirtual").get<bool>();
    array.alignment = tensor.at("ptrAlignment").get<int64_t>();
  }
  for (const Json& node : graph.at("nodes")) {
    expect_value(node, "mathPrec", "CUDNN_DATA_FLOAT");
    const auto name = [&](const std::string& key) {
      return node.at(node.contains(key) ? key : "d" + key).get<std::string>();
    };
    if (node.contains("pointwiseMode")) {
      const bool adds = node.contains("B");
      expect_value(node, "pointwiseMode", adds ? "CUDNN_POINTWISE_ADD" : "CUDNN_POINTWISE_RELU_FWD");
      pointwise_.push_back({name("X"), adds ? name("B") : "", name("Y")});
      continue;
    }
    expect_value(node, "mode", "CUDNN_CROSS_CORRELATION");
    expect_value(node, "alpha", 1.0);
    expect_value(node, "beta", 0.0);
    convolution_ = {.x = name("X"), .kernel = name("W"), .y = name("Y")};
    if (node.contains("dX")) convolution_.result = Result::x;
    if (node.contains("dW")) convolution_.result = Result::kernel;
    read_numbers(node.at(node.contains("pad") ? "pad" : "pad_lower"), convolution_.pads);
    read_numbers(node.at("stride"), convolution_.strides);
    read_numbers(node.at("dilation"), convolution_.dilations);
  }
}

bool PlanInterpreter::accepts(const Pointers& pointers) const {
  return std::ranges::all_of(arrays_, [&](const auto& entry) {
    const auto& [name, array] = entry;
    const auto found = pointers.find(name);
    if (found == pointers.end()) return array.is_virtual;
    return !array.is_virtual && found->second != nullptr &&
           reinterpret_cast<uintptr_t>(found->second) % array.alignment == 0;
  });
}

template <class Visit>
void PlanInterpreter::Array::for_each_place(const Visit& visit) const {
  for (int64_t first = 0; first < sizes[0]; ++first) {
    for (int64_t cell = 0; cell < cells(); ++cell) {
      const Axes at = position(cell);
      const int64_t start = first * strides[0] + at[0] * strides[2] + at[1] * strides[3] + at[2] * strides[4];
      for (int64_t channel = 0; channel < sizes[1]; ++channel) visit(start + channel * strides[1]);
    }
  }
}

/// As (first axis, cells, channels), without gaps.
std::vector<double> PlanInterpreter::load(const std::string& name, const Pointers& pointers, bool rounds) const {
  const float* data = pointers.at(name);
  std::vector<double> values;
  arrays_.at(name).for_each_place(
      [&](int64_t place) { values.push_back(rounds ? rounded_to_tf32(data[place]) : data[place]); });
  return values;
}

std::vector<double> PlanInterpreter::convolve(const Pointers& pointers) const {
  const Convolution& conv = convolution_;
  const Array& x_form = arrays_.at(conv.x);
  const Array& kernel_form = arrays_.at(conv.kernel);
  const Array& y_form = arrays_.at(conv.y);
  const auto operand = [&](Result which, const std::string& name) {
    return which == conv.result ? std::vector<double>(arrays_.at(name).size()) : load(name, pointers, uses_tf32_);
  };
  std::vector<double> x = operand(Result::x, conv.x);
  std::vector<double> kernel = operand(Result::kernel, conv.kernel);
  std::vector<double> y = operand(Result::y, conv.y);
  const int64_t filters = kernel_form.sizes[0];
  const int64_t group_channels = kernel_form.sizes[1];
  const int64_t group_filters = filters * group_channels / x_form.sizes[1];

  // The products of one input pixel, one tap and one output pixel.
  const auto multiply = [&](double* x_pixel, int64_t tap, double* y_pixel) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      double* channels = x_pixel + filter / group_filters * group_channels;
      double* weights = &kernel[(filter * kernel_form.cells() + tap) * group_channels];
      switch (conv.result) {
        case Result::y:
          y_pixel[filter] += std::transform_reduce(channels, channels + group_channels, weights, 0.0);
          break;
        case Result::x: add_scaled(channels, y_pixel[filter], weights, group_channels); break;
        case Result::kernel: add_scaled(weights, y_pixel[filter], channels, group_channels); break;
      }
    }
  };
  for (int64_t output = 0; output < y_form.cells(); ++output) {
    for (int64_t tap = 0; tap < kernel_form.cells(); ++tap) {
      int64_t input = 0;
      bool is_inside = true;
      for (size_t axis = 0; axis < conv.pads.size(); ++axis) {
        const int64_t at = y_form.position(output)[axis] * conv.strides[axis] +
                           kernel_form.position(tap)[axis] * conv.dilations[axis] - conv.pads[axis];
        is_inside = is_inside && at >= 0 && at < x_form.sizes[2 + axis];
        input = input * x_form.sizes[2 + axis] + at;
      }
      for (int64_t sample = 0; is_inside && sample < x_form.sizes[0]; ++sample) {
        multiply(&x[(sample * x_form.cells() + input) * x_form.sizes[1]], tap,
                 &y[(sample * y_form.cells() + output) * filters]);
      }
    }
  }
  if (conv.result == Result::x) return x;
  return conv.result == Result::kernel ? kernel : y;
}

void PlanInterpreter::run(const Pointers& pointers) const {
  std::vector<double> values = convolve(pointers);
  std::string name = convolution_.result == Result::x ? convolution_.x : convolution_.y;
  if (convolution_.result == Result::kernel) name = convolution_.kernel;
  for (const Pointwise& step : pointwise_) {
    if (step.x != name) fail("cuda-host cannot run a plan whose operations are not a chain");
    name = step.y;
    if (step.bias.empty()) {
      for (double& value : values) value = value < 0 ? 0 : value;
      continue;
    }
    const std::vector<double> bias = load(step.bias, pointers, false);
    if (std::ssize(bias) != arrays_.at(step.bias).sizes[1]) fail("cuda-host can only add a bias for each channel");
    for (size_t i = 0; i < values.size(); ++i) values[i] += bias[i % bias.size()];
  }
  float* result = pointers.at(name);
  auto next = values.begin();
  arrays_.at(name).for_each_place([&](int64_t place) { result[place] = static_cast<float>(*next++); });
}

}  // namespace tarn::cuda::host
