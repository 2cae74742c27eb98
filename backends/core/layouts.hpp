// Layouts for one call of a kernel, made without allocating.
#pragma once

#include <tarn/geometry.hpp>

#include "backends/support/recycled.hpp"

namespace tarn {

void set_row_major(Layout& layout, const Shape& shape);
/// To what `broadcast_layout` gives.
void set_broadcast(Layout& layout, const Shape& shape, const Shape& target);

struct RowMajor : Recycled<Layout> {
  explicit RowMajor(const Shape& shape) { set_row_major(**this, shape); }
};

struct Broadcasting : Recycled<Layout> {
  Broadcasting(const Shape& shape, const Shape& target) { set_broadcast(**this, shape, target); }
};

}  // namespace tarn
