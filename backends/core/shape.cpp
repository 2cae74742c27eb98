#include <tarn/shape.hpp>

#include <algorithm>
#include <ostream>
#include <span>

#include "backends/support/arithmetic.hpp"

namespace tarn {

int Shape::resolve_axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) fail("axis {} is out of range for shape {}", axis, *this);
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

bool Shape::is_known() const { return std::find(begin(), end(), unknown) == end(); }

int64_t Shape::size() const { return size_of_axes(0, rank()); }

int64_t Shape::size_of_axes(int first, int last) const {
  if (first < 0 || last > rank() || first > last) fail("shape {} has no axes {} to {}", *this, first, last);
  // Zero and free axes are skipped, so that every partial product of a shape that passes here fits too.
  int64_t product = 1;
  bool is_empty = false;
  bool is_free = false;
  for (const int64_t size : std::span(begin() + first, begin() + last)) {
    if (size < unknown) fail("shape {} has a negative size", *this);
    is_empty |= size == 0;
    is_free |= size == unknown;
    if (size > 0 && __builtin_mul_overflow(product, size, &product)) {
      fail("a tensor of shape {} is too large to exist: its size overflows 64 bits", *this);
    }
  }
  if (is_free) return unknown;
  return is_empty ? 0 : product;
}

Shape Shape::slice(int first, int last) const {
  if (first < 0 || last > rank() || first > last) fail("shape {} has no axes {} to {}", *this, first, last);
  return std::vector<int64_t>(begin() + first, begin() + last);
}

Shape Shape::with(int64_t axis, int64_t size) const {
  Shape changed = *this;
  changed[axis] = size;
  return changed;
}

std::vector<int64_t> Shape::strides() const {
  std::vector<int64_t> result(sizes_.size(), 1);
  for (int axis = rank() - 2; axis >= 0; --axis) result[axis] = result[axis + 1] * sizes_[axis + 1];
  return result;
}

Shape join(const Shape& a, const Shape& b) {
  Shape joined = a;
  for (const int64_t size : b) joined.push_back(size);
  return joined;
}

bool compatible(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), sizes_agree);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -1; axis >= -std::min(a.rank(), b.rank()); --axis) {
    const int64_t left = a[axis];
    const int64_t right = b[axis];
    if (left != 1 && right != 1 && !sizes_agree(left, right)) fail("shapes {} and {} do not broadcast", a, b);
    result[axis] = left == 1 || (left == unknown && right != 1) ? right : left;
  }
  return result;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> words;
  for (const int64_t size : shape) words.push_back(size == unknown ? "None" : std::to_string(size));
  return fmt::format("({}{})", comma_separated(words), shape.rank() == 1 ? "," : "");
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) { return stream << to_string(shape); }

}  // namespace tarn
