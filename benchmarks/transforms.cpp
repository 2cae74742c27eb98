// tarn's side of `compare.py transforms`. It prints the median milliseconds of one job, and the peak megabytes.
#include <tarn/tarn.hpp>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>

using namespace tarn;

namespace {

/// getrusage would count the memory of the process that started this one.
int64_t peak_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) status.ignore(1000, '\n');
  int64_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024 / 1'000'000;
}

std::function<void()> attention_job(bool is_causal) {
  const Shape shape{1, 8192, 1, 64};
  return [=, inputs = Tensors{random::normal(shape), random::normal(shape), random::normal(shape)}] {
    grad([=](const Tensors& x) {
      return ops::sum(ops::dot_product_attention(x[0], x[1], x[2], {.is_causal = is_causal}));
    })(inputs);
  };
}

/// Outside training, so dropout rests.
std::function<void()> gradient_job(const Model& model, bool is_per_sample) {
  const Loss loss = SparseCategoricalCrossentropy({.from_logits = true});
  model.compile({.loss = loss});
  const Tensor x = random::normal(model.input_specs()[0].shape.with(0, 64));
  const Tensor y = random::uniform({64}, {.maxval = 10}).to(DType::int64);
  if (is_per_sample) return [=] { per_sample_gradients(model, x, y); };
  return [=] {
    GradientTape tape({.persistent = false});
    tape.gradient(loss(y, model(x)), model.trainable_weights());
  };
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  if (argc != (name.ends_with("attention") ? 2 : 3)) {
    std::cerr << "usage: transforms_benchmark attention | causal-attention | per-sample MODEL | batch MODEL\n";
    return 2;
  }
  const std::function<void()> job =
      argc == 2 ? attention_job(name != "attention") : gradient_job(load_model(argv[2]), name == "per-sample");
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || total < 1000; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    job();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::cout << Config::object({{"median_ms", times[times.size() / 2]}, {"peak_mb", peak_megabytes()}}).dump() << '\n';
}
