#pragma once

// The register-tiled product behind matmul and all three passes of convolution:
//
//   c[c_rows[i] + j] (+)= sum over k of a[a_rows[i] + a_depth[k]] * b[k * b_pitch + j]
//
// The two offset tables let `a` be an image's patches, or their transpose, without a copy.

#include <tarn/dtype.hpp>

#include <span>
#include <vector>

#include "backends/cpu/runtime/allocator.hpp"

namespace tarn::cpu {

struct PanelProduct {
  const float* a = nullptr;
  std::span<const int64_t> a_rows{};
  std::span<const int64_t> a_depth{};
  const float* b = nullptr;
  int64_t b_pitch = 0;
  int64_t columns = 0;
  float* c = nullptr;
  const int64_t* c_rows = nullptr;
  bool accumulate = false;      ///< Adds to c, one row after the other, so that rows may overlap.
  const float* bias = nullptr;  ///< Per column; optional.
  bool relu = false;
};

void multiply_panel(const PanelProduct& product);

/// The columns that one register tile spans.
int64_t panel_width();

/// 0, step, 2 * step, ...
std::vector<int64_t> even_offsets(int64_t count, int64_t step);

/// A matrix split into panels of `panel_width()` columns, each stored row after row, padded with zeros to whole
/// vectors.
class Panels {
 public:
  Panels(int64_t depth, int64_t columns) : depth_(depth), columns_(columns), width_(panel_width()) {}

  /// In floats.
  int64_t size() const { return depth_ * round_up(columns_, cache_line_floats); }
  /// Element (k, j) is source[k * depth_step + column_offsets[j]].
  void pack(const float* source, int64_t depth_step, std::span<const int64_t> column_offsets, float* packed) const;
  /// Runs `product` with the packed matrix as b.
  void multiply(const float* packed, PanelProduct product) const;

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t width_;
};

/// Panels with memory of their own.
class PackedMatrix {
 public:
  PackedMatrix(const float* source, int64_t depth, int64_t depth_step, std::span<const int64_t> column_offsets)
      : panels_(depth, std::ssize(column_offsets)), values_(panels_.size()) {
    panels_.pack(source, depth_step, column_offsets, values_.data());
  }

  void multiply(const PanelProduct& product) const { panels_.multiply(values_.data(), product); }

 private:
  Panels panels_;
  Scratch<float> values_;
};

}  // namespace tarn::cpu
