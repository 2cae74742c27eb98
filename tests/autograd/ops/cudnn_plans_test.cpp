// The real cuDNN plans each convolution of the op table and the benchmark models, for the GPU that the environment
// describes. `cuda-host` refuses to execute a plan whose engine is not deterministic.
#include <filesystem>
#include <sstream>

#include "autograd/capture/plan_cache.hpp"
#include "tests/autograd/ops/op_cases.hpp"

using namespace tarn;
using namespace tarn::testing;

namespace {

/// Gives how many passes of the function and of its gradients went to cuDNN.
int count_cudnn_plans(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                      const Variables& weights = {}) {
  std::string plan;
  capture::CaptureObserver observer;
  observer.on_plan = [&](const std::string& /*before*/, const std::string& after) { plan = after; };
  const CapturedStep step([&](const Tensors& x) {
    GradientTape tape;
    for (const Tensor& input : x) tape.watch(input);
    const Tensor loss = ops::sum(ops::square(function(x)));
    return weights.empty() ? tape.gradient(loss, x) : tape.gradient(loss, weights);
  });
  step(inputs);

  int count = 0;
  std::istringstream lines(plan);
  for (std::string line; std::getline(lines, line);) {
    CHECK_MESSAGE(line.find("for lack of") == std::string::npos, line);
    if (tested_device().precision() == MatmulPrecision::float32)
      CHECK_MESSAGE(line.find("tensor cores") == std::string::npos, line);
    count += line.find("cuDNN engine") != std::string::npos ? 1 : 0;
  }
  return count;
}

void in_both_precisions(const std::function<void()>& check) {
  for (const MatmulPrecision precision : {MatmulPrecision::float32, MatmulPrecision::tf32}) {
    INFO(std::string(precision == MatmulPrecision::tf32 ? "tf32" : "float32"));
    tested_device().set_precision(precision);
    check();
  }
}

}  // namespace

TEST_CASE("cuDNN has a deterministic plan for each convolution of the op table") {
  in_both_precisions([] {
    int count = 0;
    for (const OpCase& entry : op_cases()) {
      if (!entry.name.starts_with("conv")) continue;
      Tensors inputs;
      for (const Shape& shape : entry.inputs) inputs.push_back(ops::zeros(shape, DType::float32, tested_device()));
      INFO(entry.name, " of ", entry.inputs[0], " and ", entry.inputs[1]);
      count += count_cudnn_plans(entry.function, inputs);
    }
    CHECK_GE(count, 30);
  });
}

TEST_CASE("cuDNN has a deterministic plan for each convolution of the benchmark models") {
  in_both_precisions([] {
    int count = 0;
    for (const char* folder : {"benchmarks/models", "benchmarks/field"}) {
      for (const auto& file : std::filesystem::directory_iterator(source_path(folder))) {
        const std::string name = file.path().stem();
        INFO(name);
        const Model model = load_model(file.path());
        model.to(tested_device());
        const Shape shape = model.input_specs()[0].shape.with(0, std::stoi(name.substr(name.rfind("-b") + 2)));
        const auto forward = [&](const Tensors& x) { return model.call(x, {.training = true})[0]; };
        count +=
            count_cudnn_plans(forward, {ops::zeros(shape, DType::float32, tested_device())}, model.trainable_weights());
      }
    }
    CHECK_GE(count, 150);
  });
}
