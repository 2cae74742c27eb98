#pragma once

#include "backends/cuda/runtime/context.hpp"

namespace tarn::cuda {

/// From (matrices, rows, columns) to (matrices, columns, rows), in elements of four bytes.
struct Transposition {
  const void* x = nullptr;
  void* y = nullptr;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t matrices = 1;
};

/// Several dozen share a launch.
void transpose_together(Context& context, const std::vector<Transposition>& transpositions);

}  // namespace tarn::cuda
