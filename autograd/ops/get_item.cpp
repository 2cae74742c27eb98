// NumPy's basic indexing, as one slice and one reshape.

#include <algorithm>

#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

template <class Entry>
int64_t count_entries(const std::vector<TensorIndex>& indices) {
  return std::ranges::count_if(indices,
                               [](const TensorIndex& index) { return std::holds_alternative<Entry>(index.entry); });
}

/// The slice that holds just one position. A Slice would clamp a position out of range, so that is checked here.
Slice only_position(int64_t position, const Shape& shape, int64_t axis) {
  const int64_t size = shape[axis];
  if (size == unknown) return {};
  if (position < -size || position >= size) {
    fail("index {} is out of range for axis {} of shape {}", position, axis, shape);
  }
  const int64_t start = position < 0 ? position + size : position;
  return {start, start + 1};
}

}  // namespace

// For x of shape (4, 5, 6), x[{1, new_axis, ellipsis, Slice{0, 2}}] is the slice [1:2, :, 0:2], of shape (1, 5, 2). The
// reshape then drops the axis of the integer and adds the new one.
Tensor ops::get_item(const Tensor& x, const std::vector<TensorIndex>& indices) {
  const int64_t indexed_axes = count_entries<int64_t>(indices) + count_entries<Slice>(indices);
  if (indexed_axes > x.rank()) fail("{} indices are too many for shape {}", indexed_axes, x.shape());
  if (count_entries<TensorIndex::Ellipsis>(indices) > 1) fail("an index may hold only one ellipsis");

  constexpr int64_t inserted = -1;
  std::vector<Slice> ranges;
  std::vector<int64_t> sources;  // For each axis of the result, the axis of x, or `inserted`.
  const auto keep_axis = [&](const Slice& range) {
    sources.push_back(std::ssize(ranges));
    ranges.push_back(range);
  };
  for (const TensorIndex& index : indices) {
    if (const auto* position = std::get_if<int64_t>(&index.entry)) {
      ranges.push_back(only_position(*position, x.shape(), std::ssize(ranges)));
    } else if (const auto* range = std::get_if<Slice>(&index.entry)) {
      keep_axis(*range);
    } else if (std::holds_alternative<TensorIndex::NewAxis>(index.entry)) {
      sources.push_back(inserted);
    } else {
      for (int64_t i = indexed_axes; i < x.rank(); ++i) keep_axis({});
    }
  }
  while (std::ssize(ranges) < x.rank()) keep_axis({});

  const Tensor block = slice(x, ranges);
  Shape shape;
  for (const int64_t source : sources) shape.push_back(source == inserted ? 1 : block.shape()[source]);
  return view_as(block, shape);
}

const Tensor Tensor::operator[](const TensorIndex& index) const { return ops::get_item(*this, {index}); }
const Tensor Tensor::operator[](std::initializer_list<TensorIndex> indices) const {
  return ops::get_item(*this, indices);
}

}  // namespace tarn
