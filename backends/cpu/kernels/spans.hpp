// Elementwise kernels on runs of floats, for the instruction set in use.
#pragma once

#include <tarn/backend.hpp>

namespace tarn::cpu {

/// A dense run, or one value that stands for all of it.
struct Span {
  const float* values = nullptr;
  bool is_scalar = false;
};

/// Each fills `count` floats of `y`, which may be one of its dense operands. A truth value is 0 or 1.
struct SpanKernels {
  void (*unary)(Unary code, const float* x, float* y, int64_t count);
  void (*binary)(Binary code, Span a, Span b, float* y, int64_t count);
  void (*select)(Span condition, Span a, Span b, float* y, int64_t count);
  /// The operands are those of ir::BatchNorm, all dense.
  void (*normalize)(const std::array<const float*, 5>& operands, float* y, int64_t count);
  /// `rows` rows of `width`, each a copy of x, or with `repeats_elements` row i all x[i].
  void (*broadcast)(const float* x, bool repeats_elements, int64_t rows, int64_t width, float* y);
  void (*from_bytes)(const uint8_t* x, float* y, int64_t count);
  void (*to_bools)(const float* x, uint8_t* y, int64_t count);
};

SpanKernels span_kernels();
/// The part of it that unary.cpp defines.
decltype(SpanKernels::unary) unary_span_kernel();

}  // namespace tarn::cpu
