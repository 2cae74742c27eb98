// tarn's matrix products beside OpenBLAS's, both on one thread, which is why the cpu backend has its own.

#include <benchmark/benchmark.h>
#include <omp.h>
#include <tarn/backend.hpp>
#include <tarn/device.hpp>

#include <xtensor-blas/xblas.hpp>

#include "backends/cpu/runtime/allocator.hpp"

namespace {

using namespace tarn;

void with_tarn(const MatmulGeometry& g, const float* a, const float* b, float* y) {
  const Shape unused;
  Device::host().backend().matmul(g, {a, DType::float32, &unused}, {b, DType::float32, &unused},
                                  {y, DType::float32, &unused});
}

void with_blas(const MatmulGeometry& g, const float* a, const float* b, float* y) {
  const auto count = [](int64_t size) { return static_cast<xt::blas_index_t>(size); };
  cxxblas::gemm(cxxblas::RowMajor, cxxblas::NoTrans, g.transpose_b ? cxxblas::Trans : cxxblas::NoTrans, count(g.rows),
                count(g.columns), count(g.depth), 1.0F, a, count(g.depth), b,
                count(g.transpose_b ? g.depth : g.columns), 0.0F, y, count(g.columns));
}

template <auto Multiply>
void product(benchmark::State& state) {
  omp_set_num_threads(1);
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

BENCHMARK(product<with_tarn>)->Apply(shapes);
BENCHMARK(product<with_blas>)->Apply(shapes);

}  // namespace
