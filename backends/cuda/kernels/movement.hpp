// Kernels that move elements of any type.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace tarn::cuda {

template <class Word, int MostAxes>
struct StridedCopy {
  Offsets<2, MostAxes> offsets;
  const Word* x;
  Word* y;

  TARN_HOST_DEVICE void operator()(int64_t i) const {
    const auto at = offsets(i);
    y[at[1]] = x[at[0]];
  }
};

/// The int64 indices, which may have size 1 on their first or last axis.
struct Indices {
  const int64_t* values;
  int64_t outer_step;
  int64_t row_step;
  int64_t inner_step;
  int64_t limit;
  Fault* fault;

  Indices(In view, int64_t entries, Fault* record)
      : values(view.as<int64_t>()),
        outer_step(view.shape()[0] == 1 ? 0 : view.shape().from(1).size()),
        row_step(view.shape()[2]),
        inner_step(view.shape()[2] == 1 ? 0 : 1),
        limit(entries),
        fault(record) {}

  /// -1 for an index out of range.
  TARN_HOST_DEVICE int64_t at(int64_t outer, int64_t row, int64_t inner) const {
    const int64_t index = values[outer * outer_step + row * row_step + inner * inner_step];
    if (index >= 0 && index < limit) return index;
    *fault = {Fault::index, index, limit};
    return -1;
  }
};

template <class Word>
struct Pick {
  Indices indices;
  Divisor rows;
  Divisor inner;
  const Word* x;
  Word* y;

  TARN_HOST_DEVICE void operator()(int64_t element) const {
    int64_t outer = element;
    const int64_t i = inner.divmod(outer);
    const int64_t row = rows.divmod(outer);
    const int64_t index = indices.at(outer, row, i);
    y[element] = index < 0 ? Word{} : x[(outer * indices.limit + index) * inner.value() + i];
  }
};

/// A thread owns the entries of one line whose index has its remainder, and adds to them in order.
struct Scatter {
  Indices indices;
  int64_t rows;
  Divisor buckets;  ///< A power of two.
  Divisor inner;
  const float* x;
  float* y;

  TARN_HOST_DEVICE void operator()(int64_t outer) const {
    const int64_t i = inner.divmod(outer);
    const int64_t bucket = buckets.divmod(outer);
    float* line = y + outer * indices.limit * inner.value() + i;
    for (int64_t index = bucket; index < indices.limit; index += buckets.value()) line[index * inner.value()] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t index = indices.at(outer, row, i);
      if (index >= 0 && (index & (buckets.value() - 1)) == bucket) {
        line[index * inner.value()] += x[(outer * rows + row) * inner.value() + i];
      }
    }
  }
};

}  // namespace tarn::cuda
