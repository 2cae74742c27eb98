#pragma once

// Elementwise ops broadcast as NumPy does. Two types give the later one in DType. A number takes the tensor's type,
// except that a float with an integer tensor gives float32, and an integer that does not fit gives int64.

#include <tarn/variable.hpp>

namespace tarn {

/// A tensor or a number.
class Operand {
 public:
  Operand(Tensor tensor);
  Operand(const Variable& variable) : Operand(variable.value()) {}
  Operand(std::floating_point auto number) : real_(static_cast<double>(number)) {}
  Operand(std::integral auto number) : integer_(static_cast<int64_t>(number)), is_integer_(true) {}

  /// Both as tensors of their common type, which is at least `least`.
  static Tensors unify(const Operand& a, const Operand& b, DType least = DType::boolean, Device device = {});

 private:
  Tensor tensor_;
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_integer_ = false;
};

namespace ops {

Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
/// Integers give float32, here and in `power`.
Tensor divide(const Operand& a, const Operand& b);
Tensor power(const Operand& a, const Operand& b);
/// These two round toward minus infinity, as Python does.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor mod(const Operand& a, const Operand& b);
/// These propagate NaN, and share the gradient evenly at a tie.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);

Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

Tensor negative(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor square(const Tensor& x);
/// From here on, integers give float32.
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);

/// Floats become integers by truncation, clamped to the range, with 0 for NaN.
Tensor cast(const Tensor& x, DType dtype);

}  // namespace ops

/// The same values, through which no gradient passes.
Tensor stop_gradient(const Tensor& x);

inline Tensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return ops::subtract(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return ops::multiply(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return ops::divide(a, b); }
inline Tensor operator-(const Tensor& x) { return ops::negative(x); }

}  // namespace tarn
