// Times the two-pool gather form of adaptive pooling beside the native op.
#include "examples/two_pool.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

using namespace tarn;

double median_milliseconds(const std::function<Tensor()>& work) {
  std::vector<double> times(15);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

int main() {
  std::printf("%-20s %6s %10s %12s %12s\n", "input", "output", "native ms", "two-pool ms", "difference");
  for (const Shape& shape : {Shape{32, 32, 32, 64}, Shape{8, 224, 224, 3}, Shape{8, 128, 128, 64}}) {
    const Tensor x = random::normal(shape);
    const auto native = [&] { return ops::adaptive_average_pool(x, {.output_size = 13}); };
    const auto gathered = [&] { return two_pool::adaptive_pool(x, {13, 13}, two_pool::average); };
    std::printf("%-20s %6s %10.2f %12.2f %12.1e\n", to_string(shape).c_str(), "13x13", median_milliseconds(native),
                median_milliseconds(gathered), ops::max(ops::abs(native() - gathered())).item<double>());
  }
}
