// tarn's register tiles beside xtensor-blas, which is how the cpu backend's choice between them is made.

#include "backends/cpu/kernels/matmul.hpp"

#include <benchmark/benchmark.h>

#include "backends/cpu/runtime/allocator.hpp"

namespace {

using namespace tarn;

template <auto Multiply>
void product(benchmark::State& state) {
  const MatmulGeometry sizes{1, state.range(0), state.range(1), state.range(2), false, state.range(3) != 0};
  const cpu::Scratch<float> a(sizes.rows * sizes.depth, 0.5F);
  const cpu::Scratch<float> b(sizes.depth * sizes.columns, 0.25F);
  const cpu::Scratch<float> y(sizes.rows * sizes.columns);
  for ([[maybe_unused]] auto iteration : state) Multiply(sizes, a.data(), b.data(), y.data());
  state.counters["FLOP/s"] = {2.0 * static_cast<double>(sizes.rows * sizes.columns * sizes.depth),
                              benchmark::Counter::kIsIterationInvariantRate};
}

void shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"rows", "columns", "depth", "transpose_b"})->UseRealTime()->MinTime(0.2);
  for (const int64_t transposed : {0, 1}) {
    benchmark->Args({1, 1000, 1024, transposed})->Args({32, 120, 400, transposed})->Args({128, 10, 1600, transposed});
    benchmark->Args({64, 512, 4096, transposed});
    for (const int64_t side : {256, 512, 2048}) benchmark->Args({side, side, side, transposed});
  }
}

BENCHMARK(product<cpu::tiled_matmul>)->Apply(shapes);
BENCHMARK(product<cpu::blas_matmul>)->Apply(shapes);

}  // namespace
