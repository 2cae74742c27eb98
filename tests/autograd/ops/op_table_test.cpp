
#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/cpu/runtime/instruction_sets.hpp"
#include "tests/autograd/ops/op_cases.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

using Function = std::function<Tensor(const Tensors&)>;

std::string title(const OpCase& op) {
  std::string text = op.name;
  for (const Shape& shape : op.inputs) text += " " + to_string(shape);
  return text;
}

Tensors inputs_for(const OpCase& op, DType dtype, Device device, int64_t seed = 1) {
  Tensors inputs;
  for (const Shape& shape : op.inputs) inputs.push_back(noise(shape, seed++).to(dtype).to(device));
  return inputs;
}

doctest::skip only_on_cpu() { return std::getenv("TARN_TEST_DEVICE") != nullptr; }

Tensor noise_like(const Tensor& x, int64_t seed) { return noise(x.shape(), seed).to(x.dtype()).to(x.device()); }

/// A scalar that depends on every element of the function's result.
Function weighted_sum(const Function& function) {
  return [=](const Tensors& x) {
    const Tensor y = function(x).to(x[0].dtype());
    return ops::sum(y * noise_like(y, 100));
  };
}

/// The result, and then each gradient.
Tensors value_and_gradients(const Function& function, const Tensors& inputs) {
  Tensors results = grad(weighted_sum(function))(inputs);
  results.insert(results.begin(), function(inputs));
  return results;
}

/// Along one random direction for each input.
void check_against_differences(const Function& scalar, const Tensors& inputs) {
  constexpr double step = 1e-7;
  // What dividing by the step makes of the rounding in a sum of many terms near 1.
  constexpr double rounding = 1e-6;
  const Tensors gradients = grad(scalar)(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    CAPTURE(i);
    const Tensor direction = noise_like(inputs[i], 200);
    Tensors above = inputs;
    Tensors below = inputs;
    above[i] = inputs[i] + step * direction;
    below[i] = inputs[i] - step * direction;
    const auto analytic = ops::sum(gradients[i] * direction).item<double>();
    const auto numeric = ((scalar(above) - scalar(below)) / (2 * step)).item<double>();
    CHECK_LE(std::abs(analytic - numeric), 2e-5 * std::abs(numeric) + rounding);
  }
}

}  // namespace

TEST_CASE("the tested device agrees with the reference op by op, and captured") {
  const Device device = tested_device();
  for (const OpCase& op : op_cases()) {
    INFO(title(op));
    const Tensors expected = value_and_gradients(op.function, inputs_for(op, DType::float32, "reference"));
    const ScopedSetting strictness("TARN_STRICT_CAPTURE", op.name == "transfer" ? "0" : "1");
    const TensorFunction step = std::bind_front(value_and_gradients, op.function);
    const CapturedStep captured(step);
    // A device records the second call, and replays the third.
    for (int64_t seed = 7; seed < 9; ++seed) captured(inputs_for(op, DType::float32, device, seed));
    for (const Tensors& got :
         {step(inputs_for(op, DType::float32, device)), captured(inputs_for(op, DType::float32, device))}) {
      for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], 5e-6);
    }
  }
}

TEST_CASE("cpu agrees with the reference, on every instruction set and with one and three threads" * only_on_cpu()) {
  const int usual_threads = thread_count();
  const std::vector<cpu::InstructionSet> targets = cpu::usable_instruction_sets();
  for (const OpCase& op : op_cases()) {
    INFO(title(op));
    const Tensors expected = value_and_gradients(op.function, inputs_for(op, DType::float32, "reference"));
    for (size_t run = 0; run <= targets.size(); ++run) {
      const cpu::InstructionSet& target = targets[run % targets.size()];
      INFO(target.name);
      cpu::use_instruction_set(target);
      set_thread_count(run == 0 ? 3 : 1);
      const Tensors got = value_and_gradients(op.function, inputs_for(op, DType::float32, "cpu"));
      for (size_t i = 0; i < got.size(); ++i) CHECK_CLOSE(got[i], expected[i], 3e-6);
    }
  }
  cpu::use_instruction_set(cpu::usable_instruction_sets()[0]);
  set_thread_count(usual_threads);
}

TEST_CASE("gradients agree with central differences" * only_on_cpu()) {
  for (const OpCase& op : op_cases()) {
    INFO(title(op));
    check_against_differences(weighted_sum(op.function), inputs_for(op, DType::float64, "reference"));
  }
}

TEST_CASE("second derivatives agree with central differences of the first, and cpu with the reference" *
          only_on_cpu()) {
  for (const OpCase& op : op_cases()) {
    if (op.inputs[0].size() > 5000) continue;
    INFO(title(op));
    // The sine makes the upstream depend on the inputs.
    const Function first = [&](const Tensors& x) {
      Tensors flat = grad(weighted_sum([&](const Tensors& y) { return ops::sin(0.1 * op.function(y)); }))(x);
      for (Tensor& gradient : flat) gradient = ops::reshape(gradient, {-1});
      return ops::concatenate(flat);
    };
    check_against_differences(weighted_sum(first), inputs_for(op, DType::float64, "reference"));
    CHECK_CLOSE(value_and_gradients(first, inputs_for(op, DType::float32, "cpu"))[1],
                value_and_gradients(first, inputs_for(op, DType::float32, "reference"))[1], 1e-4);
  }
}

TEST_CASE("no built-in op loops under vmap: more slices take no more ops" * only_on_cpu()) {
  struct Counter final : Interpreter {
    int64_t ops = 0;
    Tensors handle(const OpPtr& op, const Tensors& inputs) override { return ++ops, tarn::apply(op, inputs); }
  };
  for (const OpCase& op : op_cases()) {
    INFO(title(op));
    const auto ops_for = [&](int64_t slices) {
      Tensors inputs = inputs_for(op, DType::float32, "cpu");
      for (Tensor& input : inputs) input = ops::broadcast_to(input, join({slices}, input.shape()));
      const Counter counter;
      vmap(std::bind_front(value_and_gradients, op.function))(inputs);
      return counter.ops;
    };
    CHECK_EQ(ops_for(2), ops_for(3));
  }
}

TEST_CASE("inferred shapes agree with computed ones" * only_on_cpu()) {
  for (const OpCase& op : op_cases()) {
    INFO(title(op));
    const TensorSpec computed = op.function(inputs_for(op, DType::float32, "cpu")).spec();
    ShapeInference inference;
    Tensors placeholders;
    for (const Shape& shape : op.inputs) placeholders.push_back(TensorData::placeholder({shape}));
    CHECK(op.function(placeholders).spec() == computed);
  }
}

TEST_CASE("batching rules agree with a loop, for every subset of mapped inputs") {
  constexpr int64_t slices = 2;
  for (const OpCase& op : op_cases()) {
    INFO(title(op));
    const size_t count = op.inputs.size();
    // vmap takes a fixed number of arguments, so unused ones repeat the first.
    const auto of_three = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
      Tensors inputs{a, b, c};
      inputs.resize(count);
      return value_and_gradients(op.function, inputs);
    };
    for (unsigned subset = 1; subset < 1U << count; ++subset) {
      CAPTURE(subset);
      std::vector<Tensors> columns(count);
      std::vector<Tensors> expected(count + 1);
      for (int64_t slice = 0; slice < slices; ++slice) {
        Tensors inputs = inputs_for(op, DType::float32, tested_device());
        for (size_t i = 0; i < count; ++i) {
          if ((subset >> i & 1) != 0)
            inputs[i] = noise(op.inputs[i], 10 * slice + static_cast<int64_t>(i)).to(tested_device());
          columns[i].push_back(inputs[i]);
        }
        const Tensors results = value_and_gradients(op.function, inputs);
        for (size_t i = 0; i <= count; ++i) expected[i].push_back(results[i]);
      }
      Tensors arguments(3, columns[0][0]);
      std::vector<int64_t> axes(3, unmapped);
      for (size_t i = 0; i < count; ++i) {
        if ((subset >> i & 1) != 0) axes[i] = static_cast<int64_t>(subset + i) % (op.inputs[i].rank() + 1);
        arguments[i] = axes[i] == unmapped ? columns[i][0] : ops::stack(columns[i], axes[i]);
      }
      const Tensors got = vmap(of_three, {.in_axes = axes})(arguments[0], arguments[1], arguments[2]);
      for (size_t i = 0; i <= count; ++i) CHECK_CLOSE(got[i], ops::stack(expected[i]), 3e-6);
    }
  }
}
