// Keras's operators for arithmetic, reductions and products.

#include <cmath>

#include "autograd/ops/common.hpp"
#include "layers/keras_ops/operators.hpp"

namespace tarn::keras_ops {
namespace {

Entry unary(Tensor (*op)(const Tensor&), const char* module = "numpy") {
  return plain(module, [op](const Operands& in) { return op(in.x()); });
}

Entry binary(Tensor (*op)(const Operand&, const Operand&)) {
  return plain("numpy", [op](const Operands& in) { return op(in.operand(0, "x1"), in.operand(1, "x2")); });
}

Entry logical(Tensor (*op)(const Tensor&, const Tensor&)) {
  return plain("numpy", [op](const Operands& in) { return op(in.tensor(0, "x1"), in.tensor(1, "x2")); });
}

Entry reduction(Tensor (*op)(const Tensor&, const Axes&, bool)) {
  return of_tensor("numpy", [op](Fields& fields) {
    const auto listed = option<std::optional<Integers>>(fields, "axis", {});
    const Axes axes = listed ? Axes(*listed) : Axes();
    const bool keepdims = option(fields, "keepdims", false);
    fields.unsupported("initial", nullptr);
    fields.unsupported("dtype", nullptr);
    return [=](const Tensor& x) { return op(x, axes, keepdims); };
  });
}

/// Without an axis, the position is that in the flattened tensor.
Entry arg_reduction(Tensor (*op)(const Tensor&, int64_t)) {
  return of_tensor("numpy", [op](Fields& fields) {
    const auto axis = option<OptionalAxis>(fields, "axis", {});
    const bool keepdims = option(fields, "keepdims", false);
    return [=](const Tensor& x) {
      Tensor positions = (axis ? op(x, *axis) : op(view_as(x, {x.size()}), 0)).to(DType::int32);
      if (!keepdims) return positions;
      return view_as(positions, axis ? x.shape().with(*axis, 1) : Shape(Integers(x.rank(), 1)));
    };
  });
}

/// ZerosLike and OnesLike.
Entry filled_like(double value) {
  return with_dtype_option(of_operands("numpy", [value](Fields& fields) {
    const auto dtype = option<std::optional<DType>>(fields, "dtype", {});
    return [=](const Operands& in) {
      const Tensor x = in.x();
      return ops::full(x.shape(), value, in.computed_type(dtype.value_or(x.dtype())), x.device());
    };
  }));
}

auto bind_cast(Fields& fields) {
  const auto dtype = required<DType>(fields, "dtype");
  return [=](const Operands& in) { return in.x().to(in.computed_type(dtype)); };
}

auto bind_round(Fields& fields) {
  fields.unsupported("decimals", 0);
  return [](const Tensor& x) { return ops::round(x); };
}

auto bind_clip(Fields& fields) {
  const auto low = option<double>(fields, "x_min", -INFINITY);
  const auto high = option<double>(fields, "x_max", INFINITY);
  return [=](const Tensor& x) { return ops::clip(x, low, high); };
}

/// The terms are converted to `dtype` before they are added.
auto bind_cumsum(Fields& fields) {
  const auto axis = option<OptionalAxis>(fields, "axis", {});
  const auto dtype = option<std::optional<DType>>(fields, "dtype", {});
  return [=](const Operands& in) {
    if (!dtype) return ops::cumsum(in.x(), axis);
    const DType computed = in.computed_type(*dtype);
    return ops::cumsum(in.x().to(computed), axis).to(computed == DType::boolean ? DType::int32 : computed);
  };
}

auto bind_einsum(Fields& fields) {
  const auto subscripts = required<std::string>(fields, "subscripts");
  return [=](const Operands& in) { return ops::einsum(subscripts, in.all()); };
}

Tensor call_where(const Operands& in) {
  return ops::where(in.tensor(0, "condition"), in.operand(1, "x1"), in.operand(2, "x2"));
}
Tensor call_matmul(const Operands& in) { return ops::matmul(in.tensor(0, "x1"), in.tensor(1, "x2")); }

Tensor any_of_axes(const Tensor& x, const Axes& axes, bool keepdims) {
  return ops::greater(ops::sum(x.to(DType::boolean), axes, keepdims), 0);
}

Tensor all_of_axes(const Tensor& x, const Axes& axes, bool keepdims) { return !any_of_axes(!x, axes, keepdims); }

auto bind_convert(Fields& fields) {
  fields.unsupported("sparse", false);
  fields.unsupported("ragged", false);
  const auto dtype = option<std::optional<DType>>(fields, "dtype", std::nullopt);
  return [dtype](const Operands& in) { return dtype ? in.x().to(in.computed_type(*dtype)) : in.x(); };
}

void add_elementwise_operators(Table& table) {
  table["Add"] = binary(ops::add);
  table["Subtract"] = binary(ops::subtract);
  table["Multiply"] = binary(ops::multiply);
  table["TrueDivide"] = binary(ops::divide);
  table["Power"] = binary(ops::power);
  table["FloorDivide"] = binary(ops::floor_divide);
  table["Mod"] = binary(ops::mod);
  table["Maximum"] = binary(ops::maximum);
  table["Minimum"] = binary(ops::minimum);
  table["Equal"] = binary(ops::equal);
  table["NotEqual"] = binary(ops::not_equal);
  table["Less"] = binary(ops::less);
  table["LessEqual"] = binary(ops::less_equal);
  table["Greater"] = binary(ops::greater);
  table["GreaterEqual"] = binary(ops::greater_equal);
  table["Divide"] = binary(ops::divide);
  table["LogicalAnd"] = logical(ops::logical_and);
  table["LogicalOr"] = logical(ops::logical_or);
  table["Abs"] = unary(ops::abs);
  table["LogicalNot"] = unary(ops::logical_not);
  table["Negative"] = unary(ops::negative);
  table["Absolute"] = unary(ops::abs);
  table["Sign"] = unary(ops::sign);
  table["Floor"] = unary(ops::floor);
  table["Ceil"] = unary(ops::ceil);
  table["Square"] = unary(ops::square);
  table["Sqrt"] = unary(ops::sqrt);
  table["Rsqrt"] = unary(ops::rsqrt, "math");
  table["Exp"] = unary(ops::exp);
  table["Expm1"] = unary(ops::expm1);
  table["Log"] = unary(ops::log);
  table["Log1p"] = unary(ops::log1p);
  table["Tanh"] = unary(ops::tanh);
  table["Erf"] = unary(ops::erf, "math");
  table["Sin"] = unary(ops::sin);
  table["Cos"] = unary(ops::cos);
  table["StopGradient"] = unary(stop_gradient, "core");
  table["Round"] = of_tensor("numpy", bind_round);
  table["Clip"] = of_tensor("numpy", bind_clip);
  table["Where"] = plain("numpy", call_where);
  table["ZerosLike"] = filled_like(0);
  table["OnesLike"] = filled_like(1);
  table["ConvertToTensor"] = with_dtype_option(of_operands("core", bind_convert));
  table["Cast"] = with_dtype_option(of_operands("core", bind_cast));
}

}  // namespace

void add_math_operators(Table& table) {
  add_elementwise_operators(table);
  table["Sum"] = reduction(ops::sum);
  table["Prod"] = reduction(ops::prod);
  table["Mean"] = reduction(ops::mean);
  table["Var"] = reduction(ops::var);
  table["Max"] = reduction(ops::max);
  table["Min"] = reduction(ops::min);
  table["Any"] = reduction(any_of_axes);
  table["All"] = reduction(all_of_axes);
  table["Argmax"] = arg_reduction(ops::argmax);
  table["Argmin"] = arg_reduction(ops::argmin);
  table["Cumsum"] = with_dtype_option(of_operands("numpy", bind_cumsum));
  table["Matmul"] = plain("numpy", call_matmul);
  table["Einsum"] = of_operands("numpy", bind_einsum);
}

}  // namespace tarn::keras_ops
