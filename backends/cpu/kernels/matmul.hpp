// Matrix products of any size, as panel products on blocks that fit the cache.
#pragma once

#include "backends/cpu/kernels/panel.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/lookahead.hpp"
#include "backends/support/parallel.hpp"

namespace tarn::cpu {

/// The layout of a packed matrix: panels of `panel_width()` columns, each stored row after row, and padded with zeros
/// to whole vectors.
class Panels {
 public:
  Panels(int64_t depth, int64_t columns) : depth_(depth), columns_(columns), width_(panel_width()) {}

  int64_t columns() const { return columns_; }
  /// In floats.
  int64_t size() const;
  /// Packs `rows`, of which the first is row 0 of `source`.
  void pack(MatrixView source, Share rows, float* packed) const;
  void pack(MatrixView source, float* packed) const { pack(source, {0, depth_}, packed); }

  /// Runs `product` with the packed matrix as b, on this thread. With `columns`, which start at a panel, only those.
  void multiply(const float* packed, const PanelProduct& product) const { multiply(packed, product, {0, columns_}); }
  /// Unless it `is_in_cache`, a large matrix is prefetched one panel ahead.
  void multiply(const float* packed, const PanelProduct& product, Share columns, bool is_in_cache = false) const;
  /// The same on all threads.
  void multiply_in_parallel(const float* packed, const PanelProduct& product) const;

 private:
  int64_t pitch_at(int64_t column) const;

  int64_t depth_;
  int64_t columns_;
  int64_t width_;
};

/// Panels with memory of their own.
class PackedMatrix {
 public:
  PackedMatrix(MatrixView source, int64_t depth, int64_t columns) : panels_(depth, columns), values_(panels_.size()) {
    panels_.pack(source, values_.data());
  }

  void multiply(const PanelProduct& product) const {
    panels_.multiply(values_.data(), product, {0, panels_.columns()}, true);
  }

  void scale(float factor) const {
    std::for_each_n(values_.data(), panels_.size(), [factor](float& value) { value *= factor; });
  }

 private:
  Panels panels_;
  Scratch<float> values_;
};

/// Runs those `columns` of `product` with `b`, packing a block of it at a time, so that it is read from memory once and
/// never written there.
void multiply_unpacked(const PanelProduct& product, MatrixView b, Share columns);
/// All of its `columns`, on all threads. No rows of the result may overlap.
void multiply_in_parallel(const PanelProduct& product, MatrixView b);

/// Adds the top left corner of `block` to a list.
void list_block(PrefetchList& list, MatrixView block, int64_t rows, int64_t columns);

/// Shares out whole panels of the columns. `cost` is that of one column.
void parallel_columns(int64_t columns, int64_t cost, FunctionRef<Share> work);

}  // namespace tarn::cpu
