#pragma once

#include <tarn/device.hpp>
#include <tarn/error.hpp>
#include <tarn/index.hpp>
#include <tarn/shape.hpp>

#include <functional>
#include <memory>
#include <vector>

namespace tarn {

struct TensorData;

/// An immutable, contiguous, row-major array. Copies are cheap and share their values.
class Tensor {
 public:
  /// No tensor: it stands for an absent optional argument, and any other use is an error.
  Tensor() = default;
  /// From the elements in row-major order. Their C++ type gives the tensor's.
  template <Element T>
  Tensor(const Shape& shape, const std::vector<T>& values, Device device = {}) {
    check_count(shape, values.size());
    const auto fill = [&](void* data) {
      T* next = static_cast<T*>(data);
      for (const T value : values) *next++ = value;
    };
    *this = generate({shape, dtype_of<T>}, fill, device);
  }

  /// A tensor whose elements `fill` writes to host memory.
  static Tensor generate(const TensorSpec& spec, const std::function<void(void*)>& fill, Device device = {});
  /// A tensor without axes.
  static Tensor scalar(double value, DType dtype = DType::float32, Device device = {});

  /// False for a default-constructed Tensor.
  bool defined() const { return data_ != nullptr; }
  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  /// The number of axes.
  int rank() const { return shape().rank(); }
  /// The number of elements.
  int64_t size() const { return shape().size(); }
  Device device() const;

  /// NumPy's basic indexing, with gradients; TensorIndex has examples. Several axes need braces, as in `x[{0, 1}]`.
  /// The result is const, so that `x[0] = y`, which could not change x, does not compile.
  const Tensor operator[](const TensorIndex& index) const;
  const Tensor operator[](std::initializer_list<TensorIndex> indices) const;

  /// The same values in another type, or on another device. Both are differentiable.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  /// The only element, converted to T.
  template <Element T = float>
  T item() const {
    check_count(shape(), 1);
    T value{};
    read(dtype_of<T>, &value);
    return value;
  }

  /// All elements in row-major order, converted to T.
  template <Element T = float>
  std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values(size() > 0 ? size() : 0);
    read(dtype_of<T>, values.data());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Writes `size()` elements of type `dtype` to host memory.
  void read(DType dtype, void* destination) const;

 private:
  friend struct TensorData;
  static void check_count(const Shape& shape, size_t count);

  std::shared_ptr<const TensorData> data_;
};

using Tensors = std::vector<Tensor>;

/// Shape, type and values, with the middle of long axes left out.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace tarn
