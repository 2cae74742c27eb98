#pragma once

// Elementwise ops broadcast as NumPy does. Two types give `promote_types` of them. A number takes the tensor's
// type, except that a float with an integer tensor gives float32, and an integer that does not fit gives int64.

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

/// a + b, a - b and a * b.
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
/// minimum(maximum(x, low), high).
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);

/// Comparisons give bools.
Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
/// Any element but 0 counts as true.
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
/// `if_true` where the condition holds, and `if_false` elsewhere. The side not taken gets a gradient of 0.
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

/// These keep the type. `sign` gives -1, 0 or 1.
Tensor negative(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
/// max(x, 0), with gradient 0 at 0.
Tensor relu(const Tensor& x);
Tensor square(const Tensor& x);
/// From here on, integers give float32.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
Tensor tanh(const Tensor& x);
/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
/// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);

/// Floats become integers by truncation, clamped to the range, with 0 for NaN.
Tensor cast(const Tensor& x, DType dtype);

}  // namespace ops

/// The same values, through which no gradient passes.
Tensor stop_gradient(const Tensor& x);

/// Arithmetic on tensors, variables and numbers.
inline Tensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return ops::subtract(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return ops::multiply(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return ops::divide(a, b); }
inline Tensor operator-(const Tensor& x) { return ops::negative(x); }

/// Elementwise comparisons, which give tensors of bools. Between two Variables, `==` and `!=` instead say whether they
/// are the same variable.
inline Tensor operator==(const Operand& a, const Operand& b) { return ops::equal(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ops::not_equal(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return ops::less(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return ops::less_equal(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return ops::greater(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ops::greater_equal(a, b); }

/// Elementwise logic, as in `x > 0 && x < 1`. Both sides are always evaluated.
inline Tensor operator&&(const Tensor& a, const Tensor& b) { return ops::logical_and(a, b); }
inline Tensor operator||(const Tensor& a, const Tensor& b) { return ops::logical_or(a, b); }
inline Tensor operator!(const Tensor& x) { return ops::logical_not(x); }

/// `x += y` is `x = x + y`: this handle gets a new tensor, and copies of it keep the old one.
inline Tensor& operator+=(Tensor& x, const Operand& y) { return x = x + y; }
inline Tensor& operator-=(Tensor& x, const Operand& y) { return x = x - y; }
inline Tensor& operator*=(Tensor& x, const Operand& y) { return x = x * y; }
inline Tensor& operator/=(Tensor& x, const Operand& y) { return x = x / y; }

/// `v += y` is `v.assign(v + y)`. A float result for an integer variable is an error.
const Variable& operator+=(const Variable& variable, const Operand& y);
const Variable& operator-=(const Variable& variable, const Operand& y);
const Variable& operator*=(const Variable& variable, const Operand& y);
const Variable& operator/=(const Variable& variable, const Operand& y);

}  // namespace tarn
