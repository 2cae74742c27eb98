#pragma once

#include <tarn/dtype.hpp>

#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace tarn {

/// The size of a free axis, such as the batch axis of a model's input.
inline constexpr int64_t unknown = -1;

/// The sizes of a tensor's axes, outermost first: `Shape{32, 28, 28, 1}`. A scalar has no axes.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : sizes_(sizes) {}
  Shape(std::vector<int64_t> sizes) : sizes_(std::move(sizes)) {}

  /// The number of axes.
  int rank() const { return static_cast<int>(sizes_.size()); }
  /// A negative axis counts from the end. An axis out of range is an error.
  int64_t operator[](int64_t axis) const { return sizes_[resolve_axis(axis)]; }
  int64_t& operator[](int64_t axis) { return sizes_[resolve_axis(axis)]; }
  /// The axis as a number from 0 to rank - 1.
  int resolve_axis(int64_t axis) const;

  /// Whether no axis is `unknown`.
  bool is_known() const;
  /// The number of elements, or `unknown` if an axis is free. Overflow is an error.
  int64_t size() const;
  /// The size of `slice(first, last)`.
  int64_t size_of_axes(int first, int last) const;
  /// The axes from `first` up to, and without, `last`.
  Shape slice(int first, int last) const;
  /// The axes from `first` to the end.
  Shape from(int first) const { return slice(first, rank()); }
  /// A copy in which one axis has another size.
  Shape with(int64_t axis, int64_t size) const;
  /// Row-major strides, in elements.
  std::vector<int64_t> strides() const;

  const std::vector<int64_t>& sizes() const { return sizes_; }
  auto begin() const { return sizes_.begin(); }
  auto end() const { return sizes_.end(); }
  /// Appends an axis.
  void push_back(int64_t size) { sizes_.push_back(size); }
  /// Takes other sizes, and keeps its memory.
  void assign(std::initializer_list<int64_t> sizes) { sizes_ = sizes; }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::vector<int64_t> sizes_;
};

/// The axes of `a`, then those of `b`.
Shape join(const Shape& a, const Shape& b);
/// Whether the two could be equal once their free axes are known.
bool compatible(const Shape& a, const Shape& b);
/// The shape that NumPy's broadcasting gives.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// As Keras prints it: "(None, 28, 28, 1)".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

/// What is known of a tensor without its values.
struct TensorSpec {
  Shape shape{};
  DType dtype = DType::float32;

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

}  // namespace tarn
