#include "backends/cuda/kernels/small_steps.hpp"

namespace tarn::cuda {
namespace {

/// Sums (outer, size, inner) to (outer, inner), with a result for each pack of the inner axis.
template <int Lanes>
struct ColumnSums : LaneSums<Lanes> {
  const float* x;
  int64_t size;
  Divisor packs;
  float* y;

  struct Terms {
    const float* first;
    int64_t step;
    TARN_HOST_DEVICE Floats<Lanes> operator()(int64_t j) const { return load<Lanes>(first + j * step); }
  };
  TARN_HOST_DEVICE Terms terms(int64_t outer) const {
    const int64_t pack = packs.divmod(outer);
    return {x + (outer * size * packs.value() + pack) * Lanes, packs.value() * Lanes};
  }
  TARN_HOST_DEVICE void finish(int64_t result, const Floats<Lanes>& total) const { store(total, y + result * Lanes); }
};

void sum_columns(Context& context, AxisSplit split, const float* x, float* y, bool may_split) {
  with_lanes(split.inner, [&]<int Lanes>() {
    const int64_t packs = split.inner / Lanes;
    launch_fold(context, {split.outer * packs, split.size, packs}, ColumnSums<Lanes>{{}, x, split.size, packs, y},
                may_split);
  });
}

FoldShape fold_along_middle(AxisSplit split) { return {split.outer * split.inner, split.size, split.inner}; }

}  // namespace

void sum_rows(Context& context, int64_t rows, int64_t columns, const float* x, float* y) {
  sum_columns(context, {1, rows, columns}, x, y, false);
}

void CudaBackend::reduce(Reduction code, AxisSplit split, In x, Out y) {
  if (code == Reduction::sum && x.dtype == DType::float32 && x.size() > most_small_elements) {
    sum_columns(context_, split, x.as<float>(), y.as<float>(), true);
    return;
  }
  with_computed_type(x.dtype, [&]<class T>(T) {
    launch_or_defer_fold(context_, fold_along_middle(split), ReduceLines<T>{{x, split.size, split.inner}, code, y});
  });
}

void CudaBackend::arg_reduce(Reduction code, AxisSplit split, In x, Out y) {
  with_computed_type(x.dtype, [&]<class T>(T) {
    launch_or_defer_fold(context_, fold_along_middle(split),
                         FindExtreme<T>{{x, split.size, split.inner}, code, y.as<int64_t>()});
  });
}

}  // namespace tarn::cuda
